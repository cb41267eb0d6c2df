package shape

import (
	"encoding/json"
	"maps"
	"strconv"
	"strings"
)

// These fields may differ from layer to layer.
const (
	attentionSizes = "num_attention_heads num_key_value_heads num_attention_groups head_dim v_head_dim sliding_window " +
		"q_lora_rank kv_lora_rank qk_nope_head_dim qk_rope_head_dim"
	mlpSizes = "intermediate_size moe_intermediate_size moe_topk num_shared_expert"
)

// addOverrides collects the sizes that a config gives to a kind of layer, or to single layers.
func (c config) addOverrides(layers []layer) {
	sliding, full := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	borrow := func(into map[string]json.RawMessage, name, spelling string) {
		if c.has(spelling) {
			c.size(spelling) // so that an error has this spelling
			into[name] = c.values[spelling]
		}
	}
	for name := range strings.FieldsSeq(attentionSizes) {
		borrow(sliding, name, "swa_"+name)
	}
	borrow(sliding, "num_attention_heads", "num_sliding_attention_heads")
	// Gemma 4 has fewer KV heads in its full layers only if their keys serve as values.
	borrow(full, "head_dim", "global_head_dim")
	if c.passOver("num_global_key_value_heads"); c.flag("attention_k_eq_v") {
		borrow(full, "num_key_value_heads", "num_global_key_value_heads")
	}
	if other := c.object("attention_other_setting"); other.text("attention_type") == "sliding_attention" {
		other.passOver("true_head_dim")
		copySizes(sliding, other)
	} else {
		copySizes(full, other)
	}
	for _, l := range layers {
		if l.attention == slidingAttention {
			maps.Copy(l.overrides, sliding)
		} else {
			maps.Copy(l.overrides, full)
		}
	}

	for name := range strings.FieldsSeq(attentionSizes + " " + mlpSizes) {
		for _, spelling := range []string{name, name + "_per_layer"} {
			if c.isList(spelling) && name != "sliding_window" {
				for i, value := range perLayer[json.RawMessage](c, spelling) {
					layers[i].overrides[name] = value
				}
			}
		}
	}
	each := c.object("per_layer_config")
	for _, number := range each.names() {
		if i, err := strconv.Atoi(number); err != nil || i < 0 {
			each.unsupported(number, "expected the number of a layer")
		} else if i < len(layers) {
			copySizes(layers[i].overrides, each.object(number))
		}
	}
}

func copySizes(into map[string]json.RawMessage, from fields) {
	for _, name := range from.names() {
		if hasWord(attentionSizes+" "+mlpSizes, name) {
			into[name] = from.values[name]
		} else if !from.asked[name] && !isHarmless(name) {
			from.unsupported(name, "layers that differ in this are not covered")
		}
	}
}

// forLayer returns the config as one layer sees it.
func (c config) forLayer(l layer) config {
	if len(l.overrides) > 0 {
		c.values = maps.Clone(c.values)
		maps.Copy(c.values, l.overrides)
	}
	return c
}
