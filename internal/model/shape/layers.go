package shape

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A layer says which parts one layer has. Their sizes are read later.
type layer struct {
	attention attentionType
	recurrent bool
	mlp       mlpType
	// compression is the number of tokens for an entry of the KV cache, or 0.
	compression int
	// reusesPicks is set if sparse attention has no indexer of its own.
	reusesPicks bool
	// picksBlocks is set for MiniMax-M3's sparse attention.
	picksBlocks bool
	// overrides are the fields in which the layer differs from the config.
	overrides map[string]json.RawMessage
}

type attentionType int

const (
	noAttention attentionType = iota
	fullAttention
	slidingAttention
	chunkedAttention
)

type mlpType int

const (
	noMLP mlpType = iota
	denseMLP
	expertMLP
)

func (c config) readLayers() []layer {
	layers := make([]layer, c.layers)
	types := c.layerTypes()
	hasExperts, rates := c.expertLayers(), c.object("compress_rates")
	// In Nemotron-H a layer is either a mixer or an MLP.
	onePart := c.has("hybrid_override_pattern") || slices.Contains(types, "mlp") || slices.Contains(types, "moe")
	if c.err != nil {
		return nil
	}
	for i, name := range types {
		l := &layers[i]
		l.overrides = map[string]json.RawMessage{}
		if !onePart {
			l.mlp = denseMLP
			if hasExperts[i] {
				l.mlp = expertMLP
			}
		}
		switch name {
		case "full_attention", "attention", "indexed_attention", "deepseek_sparse_attention":
			l.attention = fullAttention
		case "minimax_m3_sparse":
			l.attention, l.picksBlocks = fullAttention, true
		case "sliding_attention":
			l.attention = slidingAttention
		case "chunked_attention":
			l.attention = chunkedAttention
		case "compressed_sparse_attention", "heavily_compressed_attention":
			l.attention, l.compression = slidingAttention, rates.need(name)
		case "linear_attention", "mamba", "conv":
			l.recurrent = true
		case "attention_and_mamba":
			l.attention, l.recurrent = fullAttention, true
		case "mlp":
			l.mlp = denseMLP
		case "moe":
			l.mlp = expertMLP
		default:
			c.unknownLayer(c.find("layer_types", "layers_block_type", "hybrid_override_pattern"), i, name)
		}
	}
	for i, ratio := range perLayer[int](c, "compress_ratios") {
		if ratio < 0 || ratio > maxSize {
			c.unknownLayer("compress_ratios", i, strconv.Itoa(ratio))
		} else if ratio > 1 {
			layers[i].compression = ratio
		}
	}
	c.markBlockPicks(layers)
	c.markReusedPicks(layers)
	c.addOverrides(layers)
	return layers
}

func (c config) unknownLayer(field string, i int, kind string) {
	c.refuse("%s%s: layer %d is of a kind that is not understood, %q", c.path, field, i, printable(kind, 40))
}

// perLayer returns a list's entry for each layer, or nil if there is no list. Entries for a draft model may follow.
func perLayer[T any](c config, name string) []T {
	if !c.has(name) || !c.isSet(name) {
		return nil
	}
	return cutToLayers(c, name, get[[]T](c.fields, "a list with an entry for each layer", name))
}

func cutToLayers[T any](c config, name string, list []T) []T {
	if len(list) < c.layers {
		c.unsupported(name, fmt.Sprintf("it has %d entries for %d layers", len(list), c.layers))
		return nil
	}
	return list[:c.layers]
}

// listed reads a list of layers, which a config numbers from first, as a flag for each.
func (c config) listed(numbers []int, first int) []bool {
	flags := make([]bool, c.layers)
	for _, n := range numbers {
		if n >= first && n-first < c.layers {
			flags[n-first] = true
		}
	}
	return flags
}

// layerTypes gives the layer_types of transformers, which older configs spell in many ways.
func (c config) layerTypes() []string {
	types, window := make([]string, c.layers), c.windowRule()
	recurrent := c.recurrentRule()
	if name := c.find("layer_types", "layers_block_type"); c.isSet(name) {
		c.passOver("hybrid_override_pattern", "layer_group_size", "attn_type_list")
		return perLayer[string](c, name)
	}
	if pattern := c.text("hybrid_override_pattern"); pattern != "" {
		letters := map[rune]string{'M': "mamba", '*': "attention", '-': "mlp", 'E': "moe"}
		for i, letter := range cutToLayers(c, "hybrid_override_pattern", []rune(pattern)) {
			types[i] = cmp.Or(letters[letter], string(letter))
		}
		return types
	}
	if marks := perLayer[int](c, "attn_type_list"); slices.ContainsFunc(marks, func(mark int) bool { return mark != 1 }) {
		c.unsupported("attn_type_list", "lightning attention is not covered")
	}
	// Falcon-H1 has both in every layer.
	parallel := c.has("ssm_multipliers", "mamba_d_ssm")
	if recurrent == nil && !parallel {
		for _, name := range c.names() {
			if c.isSet(name) && (isRecurrentField(name) || name == "layer_group_size") {
				c.unsupported(name, "the config has recurrent layers, and does not say which have attention. A model without any is not covered")
			}
		}
	}
	for i := range types {
		switch {
		case parallel:
			types[i] = "attention_and_mamba"
		case recurrent != nil && recurrent(i):
			types[i] = "linear_attention"
		default:
			types[i] = window(i)
		}
	}
	return types
}

// recurrentRule returns nil if the config has none.
func (c config) recurrentRule() func(i int) bool {
	kda := c.object("linear_attn_config")
	interval, period, offset := c.size("full_attention_interval"), c.size("attn_layer_period"), c.size("attn_layer_offset")
	attention := c.find("attn_layer_indices", "full_attn_idxs")
	switch {
	case kda.has("kda_layers"):
		listed := c.listed(kda.numbers("kda_layers"), 1)
		return func(i int) bool { return listed[i] }
	case interval > 0:
		return func(i int) bool { return (i+1)%interval != 0 }
	case period > 0:
		return func(i int) bool { return i%period != offset }
	case attention != "":
		listed := c.listed(c.numbers(attention), 0)
		return func(i int) bool { return !listed[i] }
	}
	return nil
}

// windowRule gives the type of an attention layer.
func (c config) windowRule() func(i int) string {
	local, isLocal := "sliding_attention", func(int) bool { return true }
	pattern := c.find("_sliding_window_pattern", "sliding_window_pattern", "global_attn_every_n_layers")
	marks, firstLocal := perLayer[int](c, "hybrid_layer_pattern"), c.size("max_window_layers")
	hasWindow, hasChunks := c.window() > 0, c.upTo(maxTokens, "attention_chunk_size") > 0
	switch {
	case hasChunks && !hasWindow:
		// Llama 4 attends to the whole context in the layers without positions.
		local = "chunked_attention"
		hasPositions, interval := perLayer[int](c, "no_rope_layers"), cmp.Or(c.size("no_rope_layer_interval"), 4)
		isLocal = func(i int) bool {
			return hasPositions == nil && (i+1)%interval != 0 || hasPositions != nil && hasPositions[i] != 0
		}
	case !hasWindow:
		local = "full_attention"
	case marks != nil:
		isLocal = func(i int) bool { return marks[i] == 1 }
	case c.isText(pattern):
		letters := c.text(pattern)
		if letters == "" || strings.Trim(letters, "LG") != "" {
			c.unsupported(pattern, "expected a number, or the letters L and G")
			break
		}
		isLocal = func(i int) bool { return letters[i%len(letters)] == 'L' }
	case pattern != "":
		period := c.need(pattern)
		isLocal = func(i int) bool { return (i+1)%period != 0 }
	default:
		isLocal = func(i int) bool { return i >= firstLocal }
	}
	return func(i int) string {
		if isLocal(i) {
			return local
		}
		return "full_attention"
	}
}

func (c config) window() int {
	tokens := c.upTo(maxTokens, "sliding_window", "sliding_window_size")
	if c.isOff("use_sliding_window") {
		return 0
	}
	return tokens
}

// expertLayers says for each layer whether its MLP has experts.
func (c config) expertLayers() []bool {
	flags := make([]bool, c.layers)
	first := c.size("first_k_dense_replace", "num_dense_layers", "moe_layer_start_index")
	last, step := c.layers, max(c.size("decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_interval"), 1)
	if name := c.find("moe_layer_end_index"); name != "" && !c.startsWith(name, "-") {
		last = c.size(name)
	}
	period, offset := max(c.size("expert_layer_period"), 1), c.size("expert_layer_offset")
	var marks []int
	if c.isList("moe_layer_freq") {
		marks = perLayer[int](c, "moe_layer_freq")
	} else {
		period = max(period, c.size("moe_layer_freq"))
	}
	denseOnly := c.listed(c.numbers("mlp_only_layers"), 0)
	for i := range flags {
		flags[i] = i >= first && i <= last && (i+1)%step == 0 && i%period == offset && !denseOnly[i] && (marks == nil || marks[i] != 0)
	}

	// A list of the layers wins over the rules.
	if c.has("moe_layers_enum", "mlp_layer_types") {
		c.passOver("moe_every_n_layer", "moe_layer_offset")
	}
	if name := c.find("moe_layers", "moe_layers_enum"); c.isText(name) {
		var numbers []int
		if json.Unmarshal([]byte("["+get[string](c.fields, "a text", name)+"]"), &numbers) != nil {
			c.unsupported(name, "expected numbers with commas between them")
		}
		flags = c.listed(numbers, 0)
	} else if name != "" {
		flags = c.listed(c.numbers(name), 0)
	}
	for i, name := range perLayer[string](c, "mlp_layer_types") {
		if flags[i] = name != "dense"; !hasWord("dense sparse moe hash_moe", name) {
			c.unknownLayer("mlp_layer_types", i, name)
		}
	}

	if c.expertCount() > 1 && !c.isOff("enable_moe_block", "is_moe", "use_moe") {
		return flags
	}
	// Without their number, experts would be taken for a dense MLP.
	if name := c.find(perTokenNames()...); c.isSet(name) && !c.has(expertCountNames()...) {
		c.unsupported(name, "num_experts is missing")
	}
	c.passOver("moe_intermediate_size")
	return make([]bool, c.layers)
}

// markBlockPicks also gives the layers the sizes of sparse_attention_config, under the names that transformers has for them.
func (c config) markBlockPicks(layers []layer) {
	if c.has("layer_types") && c.has("index_topk_blocks") {
		c.passOver("index_n_heads", "index_head_dim", "index_block_size", "index_local_blocks")
	}
	sparse := config{fields: c.object("sparse_attention_config"), layers: c.layers}
	if len(sparse.values) > 0 && !sparse.has("sparse_attention_freq") {
		c.unsupported("sparse_attention_config", "this kind of sparse attention is not covered")
	}
	for i, mark := range perLayer[int](sparse, "sparse_attention_freq") {
		layers[i].picksBlocks = mark != 0
		for _, names := range [][2]string{
			{"index_n_heads", "sparse_num_index_heads"}, {"index_head_dim", "sparse_index_dim"},
			{"index_block_size", "sparse_block_size"}, {"index_topk_blocks", "sparse_topk_blocks"},
		} {
			layers[i].overrides[names[0]] = json.RawMessage(strconv.Itoa(sparse.need(names[1])))
		}
	}
}

func (c config) markReusedPicks(layers []layer) {
	period, offset := max(c.size("index_topk_freq"), 1), 2
	if c.has("index_skip_topk_offset") {
		offset = c.size("index_skip_topk_offset")
	}
	for i := range layers {
		layers[i].reusesPicks = max(i-offset+1, 0)%period != 0
	}
	for i, letter := range []byte(c.text("index_topk_pattern")) {
		if i < len(layers) {
			layers[i].reusesPicks = letter == 'S'
		}
	}
	for i, name := range perLayer[string](c, "indexer_types") {
		if layers[i].reusesPicks = name == "shared"; name != "shared" && name != "full" {
			c.unknownLayer("indexer_types", i, name)
		}
	}
}
