package shape

import "cmp"

func (c config) readAttention(l layer) Mixer {
	m := Mixer{Heads: c.need("num_attention_heads", "n_head")}
	switch l.attention {
	case slidingAttention:
		if m.Window = c.window(); m.Window == 0 && !c.isOff("use_sliding_window") {
			c.need("sliding_window")
		}
	case chunkedAttention:
		m.Window = c.needUpTo(maxTokens, "attention_chunk_size")
	}
	switch {
	case c.has("o_lora_rank") || l.compression > 0:
		c.readCompressed(&m, l.compression)
		return m
	case c.size("kv_lora_rank") > 0:
		c.readLatent(&m)
		if m.Window == 0 && c.isSet(c.find("index_topk")) {
			if m.Picks = c.needUpTo(maxTokens, "index_topk"); !l.reusesPicks {
				c.readIndexer(&m)
				m.WholeWeights += times(c.width, m.IndexSize)
			}
		}
	default:
		if c.readGrouped(&m); l.picksBlocks {
			m.Picks = int(min(times(c.need("index_topk_blocks"), c.need("index_block_size")), maxTokens))
			m.IndexHeads, m.IndexSize = c.need("index_n_heads"), c.need("index_head_dim")
			m.KVWeights += times(c.width, m.IndexHeads, m.IndexSize)
			m.WholeWeights += times(c.width, m.IndexSize)
		}
	}
	m.Weights += c.outputGate(m)
	if c.maxContext > 0 && m.Window >= c.maxContext {
		m.Window = 0
	}
	return m
}

func (c config) readGrouped(m *Mixer) {
	m.Kind = Grouped
	m.KVHeads = c.size("num_key_value_heads", "num_kv_heads", "n_head_kv", "multi_query_group_num", "num_attention_groups")
	switch {
	case c.flag("multi_query") && !c.flag("new_decoder_architecture"):
		m.KVHeads = 1
	case c.isOff("multi_query_attention"):
		m.KVHeads = m.Heads
	case m.KVHeads == 0:
		if m.KVHeads = m.Heads; c.path != "" {
			c.note("%snum_key_value_heads is missing, and is taken to be the number of attention heads.", c.path)
		}
	}
	m.KeySize = cmp.Or(c.size("head_dim", "kv_channels", "attention_head_dim"), c.width/m.Heads)
	m.ValueSize = cmp.Or(c.size("v_head_dim"), m.KeySize)
	m.Weights = times(c.width, m.Heads, m.KeySize+m.ValueSize)
	m.KVWeights = times(c.width, m.KVHeads, m.KeySize+m.ValueSize)
	for _, name := range []string{"index_topk", "qk_nope_head_dim"} {
		if c.isSet(name) {
			c.unsupported(name, "this is covered only in latent attention, and kv_lora_rank is missing")
		}
	}
}

func (c config) readLatent(m *Mixer) {
	c.passOver("num_key_value_heads", "head_dim", "qk_head_dim", "q_head_dim")
	plain, queryRank := c.need("qk_nope_head_dim"), c.size("q_lora_rank")
	if !c.has("qk_rope_head_dim") { // it may be 0
		c.need("qk_rope_head_dim")
	}
	m.Kind, m.LatentSize, m.RopeSize = Latent, c.need("kv_lora_rank"), c.size("qk_rope_head_dim")
	m.KeySize, m.ValueSize = plain+m.RopeSize, c.need("v_head_dim")
	m.WholeWeights = times(c.width, queryRank+m.LatentSize+m.RopeSize)
	m.Weights = times(cmp.Or(queryRank, c.width), m.Heads, m.KeySize) +
		times(m.LatentSize, m.Heads, plain+m.ValueSize) + times(m.Heads, m.ValueSize, c.width)
}

// readIndexer counts all but the projection of its keys.
func (c config) readIndexer(m *Mixer) {
	m.IndexHeads, m.IndexSize = c.need("index_n_heads"), c.need("index_head_dim")
	m.WholeWeights += times(c.need("q_lora_rank"), m.IndexHeads, m.IndexSize) + times(c.width, m.IndexHeads)
}

// readCompressed is for DeepSeek-V4, where one vector is both key and value for all heads.
func (c config) readCompressed(m *Mixer, compression int) {
	c.passOver("num_key_value_heads", "index_topk", "index_n_heads", "index_head_dim")
	size, queryRank, outputRank := c.need("head_dim"), c.need("q_lora_rank"), c.need("o_lora_rank")
	m.Kind, m.KeySize, m.ValueSize, m.RopeSize = Latent, size, size, c.need("qk_rope_head_dim")
	m.LatentSize, m.Window, m.Compression = size-m.RopeSize, c.need("sliding_window"), compression
	m.Weights = times(queryRank+outputRank, m.Heads, size) + times(c.need("o_groups"), outputRank, c.width)
	m.WholeWeights = times(c.width, queryRank+size)
	// A compressor projects a value and a gate. At a ratio of 4 its spans overlap, which doubles both, and an indexer picks.
	switch compression {
	case 0:
	case 4:
		m.Picks = c.needUpTo(maxTokens, "index_topk")
		c.readIndexer(m)
		m.WholeWeights += 4 * times(c.width, size+m.IndexSize)
	default:
		m.WholeWeights += 2 * times(c.width, size)
	}
}

// outputGate returns the weights of a gate on each value of the heads' output, or on each head.
func (c config) outputGate(m Mixer) int64 {
	switch {
	case c.flag("attn_output_gate", "attention_output_gate", "mla_use_output_gate", "use_attn_o_gate"), string(c.values["gating"]) == `"per-element"`:
		return times(c.width, m.Heads, m.ValueSize)
	case c.flag("use_head_wise_attn_gate"), c.isSet(c.find("gating")):
		return times(c.width, m.Heads)
	}
	return 0
}
