package shape

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// MaxConfigBytes leaves room for a quantized model's list of all its modules.
const MaxConfigBytes = 16 << 20

// Parse reads a config.json. It refuses what it knows it cannot describe, and notes what it is unsure of.
func Parse(data []byte) (*Model, error) {
	if len(data) > MaxConfigBytes {
		return nil, fmt.Errorf("a config has at most %d MiB", MaxConfigBytes>>20)
	}
	root := fields{asked: map[string]bool{}, findings: &findings{}}
	if json.Unmarshal(data, &root.values) != nil {
		return nil, errors.New("not a JSON object")
	}
	c := config{fields: root}
	if name := root.find("text_config", "llm_config", "language_config"); name != "" {
		c.fields = root.object(name)
	}
	c.layers = c.needUpTo(maxLayers, "num_hidden_layers")
	c.width = c.need("hidden_size")
	m := &Model{
		Type: printable(root.text("model_type"), 60), Layers: c.layers, Width: c.width,
		Vocabulary: c.needUpTo(maxVocabulary, "vocab_size"),
		MaxContext: c.upTo(maxTokens, "max_position_embeddings"),
		Tied:       root.flag("tie_word_embeddings") || c.flag("tie_word_embeddings"),
		Formats:    Formats{BF16, BF16, BF16, BF16, BF16},
	}
	types := c.texts("layer_types")
	kda := c.object("linear_attn_config")
	for i := range c.layers {
		var mixer Mixer
		kind := ""
		if i < len(types) {
			kind = types[i]
		}
		switch {
		case slices.Contains(kda.numbers("kda_layers"), i+1):
			h, d, k := kda.need("num_heads"), kda.need("head_dim"), kda.need("short_conv_kernel_size")
			mixer = Mixer{Kind: Recurrent, Heads: h, KeySize: d, ValueSize: d, StateBytes: 4*times(h, d, d) + 6*times(h, d, k-1),
				Weights: 5*times(c.width, h, d) + times(c.width, h) + times(d, h, d), WholeWeights: times(c.width, d)}
		case kind == "linear_attention":
			kh, vh, kd, vd := c.need("linear_num_key_heads"), c.need("linear_num_value_heads"), c.need("linear_key_head_dim"), c.need("linear_value_head_dim")
			mixer = Mixer{Kind: Recurrent, Heads: vh, KeySize: kd, ValueSize: vd,
				StateBytes: 4*times(vh, kd, vd) + 2*(2*times(kh, kd)+times(vh, vd))*int64(c.need("linear_conv_kernel_dim")-1),
				Weights:    2*times(c.width, kh, kd) + 3*times(c.width, vh, vd) + 2*times(c.width, vh)}
		default:
			mixer = c.attention(i)
			if kind == "sliding_attention" {
				mixer.Window = c.size("sliding_window")
			}
		}
		m.addMixer(mixer)
	}
	dense := c.layers
	if count := c.size("n_routed_experts", "num_local_experts", "num_experts"); count > 0 {
		dense = c.size("first_k_dense_replace")
		inner, outer := c.need("moe_intermediate_size", "intermediate_size"), cmp.Or(c.size("routed_expert_hidden_size"), c.width)
		m.Experts = Experts{Layers: c.layers - dense, Count: count, PerToken: c.need("num_experts_per_tok", "num_experts_per_token"),
			Weights: 3 * times(outer, inner), RouterWeights: times(c.width, count),
			SharedWeights: 3 * (times(c.width, inner, c.size("n_shared_experts", "num_shared_experts")) + times(c.width, c.size("shared_expert_intermediate_size")))}
		if outer != c.width {
			m.Experts.RouterWeights += 2 * times(c.width, outer)
		}
	}
	if dense > 0 {
		m.DenseWeights = 3 * times(dense, c.width, c.need("intermediate_size"))
	}
	if vision := root.object("vision_config"); vision.has("hidden_size", "vt_hidden_size") {
		w := vision.size("hidden_size", "vt_hidden_size")
		m.EncoderWeights = times(vision.size("depth", "vt_num_hidden_layers"), w, 4*w+2*vision.size("intermediate_size", "vt_intermediate_size"))
	}
	switch c.object("quantization_config").text("quant_method") {
	case "fp8":
		m = m.Quantized(FP8)
	case "mxfp4", "compressed-tensors":
		m.Formats.Experts = FP4
	}
	if c.text("expert_dtype") == "fp4" {
		m.Formats.Experts = FP4
	}
	if root.err != nil {
		return nil, root.err
	}
	m.Notes = root.notes
	if err := m.Check(); err != nil {
		return nil, err
	}
	return m, nil
}

// A config is the part of a config.json that describes the language model.
type config struct {
	fields
	layers, width int
}

func (m *Model) addMixer(layer Mixer) {
	for i, known := range m.Mixers {
		if known.Layers = 0; known == layer {
			m.Mixers[i].Layers++
			return
		}
	}
	layer.Layers = 1
	m.Mixers = append(m.Mixers, layer)
}

func (c config) attention(i int) Mixer {
	heads, rope, q := c.need("num_attention_heads"), c.size("qk_rope_head_dim"), c.size("q_lora_rank")
	var m Mixer
	index := func() {
		m.Picks, m.IndexHeads, m.IndexSize = c.need("index_topk"), c.need("index_n_heads"), c.need("index_head_dim")
		m.WholeWeights += times(q, m.IndexHeads, m.IndexSize) + times(c.width, m.IndexHeads+m.IndexSize)
	}
	if ratios := c.numbers("compress_ratios"); i < len(ratios) {
		d, o := c.need("head_dim"), c.need("o_lora_rank")
		m = Mixer{Kind: Latent, Heads: heads, KeySize: d, ValueSize: d, LatentSize: d - rope, RopeSize: rope, Window: c.need("sliding_window"), Compression: ratios[i],
			Weights: times(q+o, heads, d) + times(c.need("o_groups"), o, c.width), WholeWeights: times(c.width, q+3*d)}
		if ratios[i] == 4 {
			index()
			m.WholeWeights += times(c.width, 2*d+3*m.IndexSize)
		}
		return m
	}
	if rank := c.size("kv_lora_rank"); rank > 0 {
		nope, v := c.need("qk_nope_head_dim"), c.need("v_head_dim")
		m = Mixer{Kind: Latent, Heads: heads, KeySize: nope + rope, ValueSize: v, LatentSize: rank, RopeSize: rope,
			Weights: times(cmp.Or(q, c.width), heads, nope+rope) + times(rank, heads, nope+v) + times(heads, v, c.width), WholeWeights: times(c.width, q+rank+rope)}
		if c.flag("mla_use_output_gate") {
			m.Weights += times(heads, v, c.width)
		}
		if types := c.texts("indexer_types"); i < len(types) && types[i] == "shared" {
			m.Picks = c.need("index_topk")
		} else if c.has("index_topk") {
			index()
		}
		return m
	}
	d, kv := cmp.Or(c.size("head_dim"), c.width/heads), cmp.Or(c.size("num_key_value_heads"), heads)
	m = Mixer{Kind: Grouped, Heads: heads, KVHeads: kv, KeySize: d, ValueSize: d, Weights: 2 * times(c.width, heads, d), KVWeights: 2 * times(c.width, kv, d)}
	if c.flag("attn_output_gate") {
		m.Weights += times(c.width, heads, d)
	}
	return m
}
