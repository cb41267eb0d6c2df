package shape

import (
	"encoding/json"
	"slices"
	"strings"
)

// A field that nothing has read is judged by the words of its name.
const (
	// structuralWords suggest a change to layers, attention, experts or KV.
	structuralWords = "layer layers block blocks head heads expert experts moe kv attn attention window sliding swa local sparse sparsity " +
		"mamba ssm linear kda lora rank dim dims size width depth conv latent share shared ffn mlp intermediate " +
		"index indexer compress compression ngram loop loops cycles recurrent hybrid gate gated gating topk memory mla gqa mqa chunk pattern interval"
	// harmlessWords outweigh those. They belong to training, numerics, positions, sampling or a draft model.
	harmlessWords = "dropout pdrop drop layerdrop loss aux jitter noise init initializer std checkpointing " +
		"eps epsilon bias norm layernorm rmsnorm normalize renormalize scale scales scaling multiplier multipliers alpha beta limit limits clamp clip " +
		"softcapping softcap capping logit logits temperature softmax fp32 upcast dtype act activation scoring score scalar sink mup dt bound eigval " +
		"rope rotary nope theta position positions alibi token tokens implementation impl kernels flash mtp nextn dspark dflash image video audio vision media"
	harmlessFields = "chunk_size mamba_chunk_size chunk_size_feed_forward no_repeat_ngram_size encoder_no_repeat_ngram_size pruned_heads ep_size tp_size " +
		"topk_group topk_method use_grouped_topk num_expert_group num_hash_layers attn_res_block_size moe_shared_expert_overlap " +
		"moe_apply_router_weight_on_input expert_selection_fn shared_expert_combination_strategy prefix_dense_sliding_window_pattern " +
		"parallel_attn num_ln_in_parallel_attn dim_model_base linear_a_log_min linear_a_log_max kda_safe_gate block_use_swiglu " +
		"order_of_interleaved_layers layer_switch use_gated_activation use_parallel_block mamba_use_mlp mlp_expansion_factor unpadded_vocab_size vocab_size_per_layer_input " +
		"time_step_rank output_gate_type"
)

func hasAnyWord(name, words string) bool {
	return slices.ContainsFunc(strings.Split(strings.ToLower(name), "_"), func(word string) bool { return hasWord(words, word) })
}

func isHarmless(name string) bool {
	return hasWord(harmlessFields, name) || hasAnyWord(name, harmlessWords)
}

// reportUnread refuses a list or an object that seems to shape the layers, since it likely holds a kind that
// is not understood. A single value more likely tunes a known kind, and gets a note.
func (c config) reportUnread() {
	var doubtful []string
	for _, name := range c.names() {
		if c.asked[name] || !c.isSet(name) || isHarmless(name) {
			continue
		}
		var list []json.RawMessage
		forEachLayer := c.isList(name) && json.Unmarshal(c.values[name], &list) == nil && len(list) == c.layers && c.layers > 3
		structural := hasAnyWord(name, structuralWords)
		if forEachLayer || structural && (c.isList(name) || c.isObject(name)) {
			c.unsupported(name, "this seems to shape the layers, and is not understood")
		} else if structural {
			doubtful = append(doubtful, c.show(name))
		}
	}
	if len(doubtful) > 12 {
		doubtful = append(doubtful[:12], "and more")
	}
	if len(doubtful) > 0 {
		c.note("These fields are not understood, and may change the model's size or speed: %s.", strings.Join(doubtful, ", "))
	}
}
