package shape

import (
	"encoding/json"
	"strings"
)

// addImplied supplies the fields that a config may leave to its architecture's code. The config's own always win.
// A few names are this package's, for traits that no config spells.
func (c config) addImplied(modelType string) {
	for _, implied := range []struct{ types, fields string }{
		{"gpt2 gpt_bigcode gptj codegen bloom falcon gpt_neox phi starcoder2 nemotron nemotron_h arcee apertus jais2 persimmon nanochat", "gated_mlp=false"},
		{"gemma gemma2 gemma3_text gemma4_text gemma4_unified_text vaultgemma bitnet", "gated_mlp=true"},
		{"gpt2 gpt_bigcode gptj codegen bloom falcon", "mlp_expansion=4"},
		{"gpt2 gpt_bigcode bloom falcon starcoder2 gemma gemma2 gemma3_text gemma4_text cohere cohere2 smollm3 lfm2 lfm2_moe ernie4_5 ernie4_5_moe minicpm minicpm3", "tie_word_embeddings=true"},
		{"llama llama4_text mistral mixtral qwen2 qwen3 qwen3_moe", "tie_word_embeddings=false"},
		{"qwen3_next qwen3_5_text qwen3_5_moe_text afmoe beam hy_v4 muse_glimmer_text muse_spark_text", "attn_output_gate=true"},
		{"qwen2 qwen2_moe qwen3 qwen3_moe qwen2_vl qwen2_5_vl", "use_sliding_window=false"},
		{"mistral", "num_key_value_heads=8 sliding_window=4096"},
		{"gemma gemma2 gemma3_text", "head_dim=256"},
		{"gemma2", "sliding_window=4096 sliding_window_pattern=2"},
		{"gemma3_text", "vocab_size=262208 num_attention_heads=8 num_key_value_heads=4 max_position_embeddings=131072 sliding_window=4096 sliding_window_pattern=6 context_is_scaled=true"},
		{"cohere2 olmo3 exaone4", "sliding_window_pattern=4"},
		{"qwen3 seed_oss", "head_dim=128"},
		{"llama4_text", "num_shared_experts=1"},
		{"hunyuan_v1_moe", "num_shared_expert=1"},
		{"mimo_v2_flash", "swa_num_key_value_heads=8"},
		{"nemotron_h", `mamba_ssm_cache_dtype="float32"`},
		{"deepseek_v4", `expert_dtype="fp4"`},
		{"bailing_hybrid", "use_full_rank_gate=true"},
		{"jetmoe", "attention_has_experts=true"},
	} {
		if !hasWord(implied.types, modelType) {
			continue
		}
		for field := range strings.FieldsSeq(implied.fields) {
			name, value, _ := strings.Cut(field, "=")
			if _, stated := c.values[name]; !stated {
				c.values[name], c.asked[name] = json.RawMessage(value), true
			}
		}
	}
}

// hasWord looks in a list that spaces divide.
func hasWord(list, word string) bool {
	return !strings.Contains(word, " ") && strings.Contains(" "+list+" ", " "+word+" ")
}
