package shape

import (
	"fmt"
	"strings"
	"testing"
)

// quantizable has a dense layer, and then three with a shared expert.
func quantizable(quantization string) []byte {
	return with(moe + `, "n_shared_experts": 1, "first_k_dense_replace": 1, "quantization_config": ` + quantization)
}

func compressed(bits int, numberType, rest string) string {
	return fmt.Sprintf(`{"quant_method": "compressed-tensors", "config_groups": {"g": {"targets": ["Linear"], "weights": {"num_bits": %d, "type": %q}}}, %s}`, bits, numberType, rest)
}

func TestFormatsOfMixersDenseSharedExpertsAndKV(t *testing.T) {
	for _, test := range []struct{ quantization, want string }{
		{`{}`, "bf16 bf16 bf16 bf16 bf16"},
		{`{"quant_method": "fp8", "modules_to_not_convert": ["lm_head", "model.layers.1.mlp.gate", "model.layers.10", "mtp.layers.0", "visual.layers.0.mlp"]}`, "fp8 fp8 fp8 fp8 bf16"},
		{`{"quant_method": "fp8", "ignored_layers": ["model.language_model.layers.0.mlp.down_proj"]}`, "fp8 bf16 fp8 fp8 bf16"},
		{`{"quant_method": "fp8", "store_dtype": "mxfp4"}`, "fp8 fp8 fp8 fp4 bf16 mx"},
		{`{"quant_method": "fp8", "quant_algo": "MIXED_PRECISION", "ignore": ["*.attn.*"]}, "expert_dtype": "fp4"`, "fp8 fp8 fp8 fp4 bf16"},
		{`{"quant_method": "mxfp4"}`, "bf16 bf16 bf16 fp4 bf16 mx"},
		{`{"quant_method": "w4afp8"}`, "fp8 fp8 fp8 int4 bf16"},
		{`{"quant_method": "awq", "bits": 4, "modules_to_not_convert": ["self_attn", "mlp.gate"]}`, "bf16 int4 int4 int4 bf16"},
		{`{"quant_method": "gptq", "bits": 8}`, "fp8 fp8 fp8 fp8 bf16"},
		{`{"quant_method": "gptq", "bits": 4, "dynamic": {"-:.*attn.*": {}, "+:.*shared_expert.*": {"bits": 8}}}`, "bf16 int4 fp8 int4 bf16"},
		{`{"quant_method": "gptq", "bits": 4, "modules_in_block_to_quantize": [["self_attn.q_proj"], "self_attn.o_proj"]}`, "int4 bf16 bf16 bf16 bf16"},
		{`{"quant_method": "modelopt", "quant_algo": "NVFP4", "ignore": ["model.layers.*.self_attn*"], "kv_cache_scheme": {"num_bits": 8}}`, "bf16 fp4 fp4 fp4 fp8"},
		{`{"quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8", "exclude_modules": ["*shared_expert*"]}}`, "fp8 fp8 bf16 fp8 fp8"},
		{`{"quant_algo": "NVFP4", "ignore": ["layers.*.mlp*"]}, "enable_moe_block": true`, "fp4 bf16 bf16 fp4 bf16"},
		{
			`{"quant_algo": "MIXED_PRECISION", "quantized_layers": {"layers.0.mlp.down_proj": {"quant_algo": "FP8"}, "layers.*.mlp.experts": {"quant_algo": "W4A16_NVFP4"}}}`,
			"bf16 fp8 bf16 fp4 bf16",
		},
		{compressed(4, "int", `"ignore": ["re:.*self_attn.*", "re:.*shared_experts.*", "re:.*mlp\\.(gate|up|down)_proj.*"]`), "bf16 bf16 bf16 int4 bf16"},
		{compressed(4, "float", `"ignore": ["re:model\\.layers\\.[0]\\.mlp.*", "re:self_attn"]`), "fp4 bf16 fp4 fp4 bf16"},
		{compressed(8, "int", `"kv_cache_scheme": {"num_bits": 8, "type": "float"}`), "fp8 fp8 fp8 fp8 fp8"},
		{
			`{"quant_method": "compressed-tensors", "config_groups": {"a": {"targets": ["re:.*mlp.experts.*"], "weights": {"num_bits": 4, "type": "float"}},
			"b": {"targets": ["Linear"], "weights": {"num_bits": 8}}}}`, "fp8 fp8 fp8 fp4 bf16",
		},
		{
			`{"quant_method": "quark", "global_quant_config": {"weight": {"dtype": "fp4"}}, "layer_quant_config": {"*self_attn*": {"weight": {"dtype": "fp8_e4m3"}}},
			"exclude": ["model.layers.0.mlp.down_proj"]}`, "fp8 bf16 fp4 fp4 bf16 mx",
		},
	} {
		text := fmt.Sprint(parseWithoutNotes(t, quantizable(test.quantization)).Formats)
		if got := strings.NewReplacer(" true", " mx", " false", "").Replace(text); got != "{"+test.want+"}" {
			t.Errorf("%s\n got %s\nwant %s", test.quantization, got, test.want)
		}
	}
}

func TestDoubtfulQuantizationIsRefusedOrNoted(t *testing.T) {
	for quantization, want := range map[string]string{
		`{"quant_method": "bitsandbytes"}`:                              `refused: quantization_config.quant_method = "bitsandbytes"`,
		`{"bits": 4}`:                                                   "refused: quantization_config.quant_method is missing",
		`{"quant_method": "gptq", "bits": 3}`:                           "refused: quantization_config.bits = 3",
		`{"quant_algo": "NF5"}`:                                         "refused: quantization_config.quant_algo",
		compressed(4, "int", `"ignore": ["re:(?!mlp)"]`):                "refused: the quantization config has a pattern",
		compressed(4, "int", `"ignore": ["model"]`):                     "refused: the quantization config covers no module",
		compressed(8, "int", `"sparsity_config": {"format": "2:4"}`):    "refused: quantization_config.sparsity_config.format",
		`{"quant_method": "fp8", "ignored_layers": ["model.layers.2"]}`: "misses the layers' size by -24%",
		`{"quant_method": "fp8", "ignored_layers": ["layers.2.blend"]}`: "not understood, blend",
		`{"quant_method": "gptq", "bits": 4, "lm_head": true}`:          "output head",
		`{"quant_algo": "NVFP4", "kv_cache_quant_algo": "NVFP4"}`:       "KV cache of four bits",
	} {
		m, err := Parse(quantizable(quantization))
		got := fmt.Sprint("refused: ", err)
		if err == nil {
			got = strings.Join(m.Notes, " ")
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: %s", quantization, got)
		}
	}
}

func TestQuantizedOverridesTheConfig(t *testing.T) {
	dense, plain := parseWithoutNotes(t, with("")), parseWithoutNotes(t, quantizable("null"))
	eight, err := Parse(quantizable(`{"quant_algo": "FP8", "kv_cache_quant_algo": "FP8", "ignore": ["layers.2"]}`))
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		model  *Model
		format Format
		want   Formats
	}{
		{dense, Int4, Formats{Int4, Int4, Int4, Int4, BF16, false}},
		{plain, FP8, Formats{FP8, FP8, FP8, FP8, BF16, false}},
		{plain, FP4, Formats{BF16, BF16, BF16, FP4, BF16, false}},
		{eight, FP4, Formats{FP8, FP8, FP8, FP4, FP8, false}},
		{eight, BF16, Formats{BF16, BF16, BF16, BF16, FP8, false}},
	} {
		if got := test.model.Quantized(test.format); got.Formats != test.want || len(got.Notes) > 0 {
			t.Errorf("%v in %s: %v %q", test.model.Formats, test.format, got.Formats, got.Notes)
		}
	}
	if plain.IsQuantized() || !eight.IsQuantized() || len(eight.Notes) != 1 || eight.Notes[0] == "" {
		t.Errorf("the models have changed: %+v, %+v", plain, eight)
	}
}
