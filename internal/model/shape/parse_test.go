package shape

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// These add to testdata/dense.json, which has 4 layers of width 64, with 8 heads of 8, 2 KV heads and an MLP of 96.
const (
	moe    = `"num_experts": 16, "num_experts_per_tok": 2, "moe_intermediate_size": 32`
	mla    = `"kv_lora_rank": 16, "q_lora_rank": 24, "qk_nope_head_dim": 8, "qk_rope_head_dim": 4, "v_head_dim": 6`
	sparse = mla + `, "index_topk": 128, "index_n_heads": 2, "index_head_dim": 10`
	delta  = `"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 8, "linear_value_head_dim": 16, "linear_conv_kernel_dim": 4`
	mamba  = `"mamba_n_heads": 8, "mamba_d_head": "auto", "mamba_expand": 2, "mamba_d_state": 32, "mamba_n_groups": 1, "mamba_d_conv": 4`
)

// with returns the dense config with more fields, of which the later ones win.
func with(fields string) []byte {
	config := strings.TrimSpace(string(testenv.Must(os.ReadFile("testdata/dense.json"))))
	if fields == "" {
		return []byte(config)
	}
	return []byte(strings.TrimSuffix(config, "}") + "," + fields + "}")
}

func parseWithoutNotes(t *testing.T, config []byte) *Model {
	t.Helper()
	m, err := Parse(config)
	if err != nil || len(m.Notes) > 0 {
		t.Fatalf("%s\ngives %+v, %v", config, m, err)
	}
	return m
}

func TestDenseModelAtAnyDepthOfTheConfig(t *testing.T) {
	want := &Model{
		Type: "made_up", Layers: 4, Width: 64, Vocabulary: 100, MaxContext: 4096, DenseWeights: 4 * 3 * 64 * 96,
		Mixers:  []Mixer{{Kind: Grouped, Layers: 4, Heads: 8, KVHeads: 2, KeySize: 8, ValueSize: 8, Weights: 2 * 64 * 64, KVWeights: 2 * 64 * 16}},
		Formats: Formats{BF16, BF16, BF16, BF16, BF16, false},
	}
	for _, form := range []string{"%s", `{"text_config": %s}`, `{"llm_config": %s}`, `{"language_config": %s, "limits": [-Infinity, NaN, "\"NaN"]}`} {
		if got := parseWithoutNotes(t, fmt.Appendf(nil, form, with(""))); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v", form, got)
		}
	}
}

// summary shows what a mixer keeps in the cache.
func summary(m Mixer) string {
	text := fmt.Sprint(m.Layers, " ", m.Kind)
	for _, part := range []struct {
		name string
		n    int
	}{
		{"kv", m.KVHeads*(m.KeySize+m.ValueSize) + m.LatentSize + m.RopeSize}, {"state", int(m.StateBytes)},
		{"window", m.Window}, {"every", m.Compression}, {"picks", m.Picks}, {"index", m.IndexSize},
	} {
		if part.n > 0 {
			text += fmt.Sprint(" ", part.name, "=", part.n)
		}
	}
	return text
}

func TestKindsOfLayer(t *testing.T) {
	const threeAndOne = "3 gqa kv=32 window=16, 1 gqa kv=32"
	for _, test := range []struct{ fields, want string }{
		{`"num_key_value_heads": null`, "4 gqa kv=128"},
		{`"multi_query": true`, "4 gqa kv=16"},
		{`"head_dim": 12, "v_head_dim": 4`, "4 gqa kv=32"},
		{`"sliding_window": 16`, "4 gqa kv=32 window=16"},
		{`"sliding_window": 4096`, "4 gqa kv=32"},
		{`"sliding_window": 16, "use_sliding_window": false`, "4 gqa kv=32"},
		{`"sliding_window": 16, "use_sliding_window": true, "max_window_layers": 3`, "3 gqa kv=32, 1 gqa kv=32 window=16"},
		{`"sliding_window": 16, "sliding_window_pattern": 4`, threeAndOne},
		{`"sliding_window": 16, "sliding_window_pattern": "LLLG"`, threeAndOne},
		{`"sliding_window": 16, "layer_types": ["sliding_attention", "sliding_attention", "full_attention", "sliding_attention", "draft"]`, threeAndOne},
		{`"attention_chunk_size": 16, "no_rope_layers": []`, threeAndOne},
		{`"attention_chunk_size": 16, "no_rope_layers": [0, 1, 0, 0]`, "3 gqa kv=32, 1 gqa kv=32 window=16"},
		{`"model_type": "gemma2", "head_dim": 8, "sliding_window": 16`, "2 gqa kv=32 window=16, 2 gqa kv=32"},
		{`"sliding_window": 16, "hybrid_layer_pattern": [0, 1, 1, 1], "swa_num_key_value_heads": 4`, "1 gqa kv=32, 3 gqa kv=64 window=16"},
		{
			`"sliding_window": 16, "sliding_window_pattern": 2, "global_head_dim": 32, "num_global_key_value_heads": 1, "attention_k_eq_v": true`,
			"2 gqa kv=32 window=16, 2 gqa kv=64",
		},
		{`"per_layer_config": {"03": {"head_dim": 16}}`, "3 gqa kv=32, 1 gqa kv=64"},
		{`"num_key_value_heads_per_layer": [1, 1, 8, 1], "attn_type_list": [1, 1, 1, 1]`, "3 gqa kv=16, 1 gqa kv=128"},

		{mla, "4 mla kv=20"},
		{sparse, "4 mla kv=20 picks=128 index=10"},
		{sparse + `, "index_topk_freq": 4`, "2 mla kv=20 picks=128 index=10, 2 mla kv=20 picks=128"},
		{sparse + `, "index_topk_pattern": "FSSS"`, "1 mla kv=20 picks=128 index=10, 3 mla kv=20 picks=128"},
		{sparse + `, "indexer_types": ["full", "shared", "full", "full"]`, "3 mla kv=20 picks=128 index=10, 1 mla kv=20 picks=128"},
		{
			`"head_dim": 32, "qk_rope_head_dim": 4, "q_lora_rank": 8, "o_lora_rank": 8, "o_groups": 2, "sliding_window": 16, "compress_ratios": [0, 128, 4, 128, 0],
			"index_topk": 64, "index_n_heads": 2, "index_head_dim": 10`,
			"1 mla kv=32 window=16, 2 mla kv=32 window=16 every=128, 1 mla kv=32 window=16 every=4 picks=64 index=10",
		},
		{
			`"sparse_attention_config": {"sparse_attention_freq": [0, 1, 1, 1], "sparse_num_index_heads": 2, "sparse_index_dim": 8, "sparse_block_size": 16, "sparse_topk_blocks": 3}`,
			"1 gqa kv=32, 3 gqa kv=32 picks=48 index=8",
		},

		// A state of 4 × 8 × 16 values, and 3 inputs of a convolution over 96 channels.
		{delta + `, "full_attention_interval": 4`, "3 recurrent state=1600, 1 gqa kv=32"},
		{delta + `, "full_attention_interval": 2, "mamba_ssm_dtype": "float32"`, "2 recurrent state=2624, 2 gqa kv=32"},
		{mla + `, "linear_attn_config": {"kda_layers": [2, 3, 4], "num_heads": 2, "head_dim": 8, "short_conv_kernel_size": 4}`, "1 mla kv=20, 3 recurrent state=800"},
		// 8 × 16 × 32 values, and 192 channels.
		{mamba + `, "layer_types": ["mamba", "attention", "mamba", "mamba"]`, "3 recurrent state=9344, 1 gqa kv=32"},
		{mamba + `, "layer_types": ["attention", "attention", "attention", "attention"]`, "4 gqa kv=32"},
		{mamba + `, "attn_layer_indices": [0, 2]`, "2 gqa kv=32, 2 recurrent state=9344"},
		{mamba + `, "mamba_d_ssm": 128`, "4 gqa kv=32, 4 recurrent state=9344"},
		{mamba + `, "hybrid_override_pattern": "M-*-", "model_type": "nemotron_h"`, "1 recurrent state=17536, 1 gqa kv=32"},
		{`"mamba_dt_rank": 4, "mamba_expand": 2, "mamba_d_state": 16, "mamba_d_conv": 4, "attn_layer_period": 4, "attn_layer_offset": 1`, "3 recurrent state=4864, 1 gqa kv=32"},
		{`"conv_L_cache": 3, "full_attn_idxs": [3]`, "3 recurrent state=256, 1 gqa kv=32"},
	} {
		var got []string
		for _, mixer := range parseWithoutNotes(t, with(test.fields)).Mixers {
			got = append(got, summary(mixer))
		}
		if got := strings.Join(got, ", "); got != test.want {
			t.Errorf("%s\n got %s\nwant %s", test.fields, got, test.want)
		}
	}
}

func TestWhichLayersHaveExperts(t *testing.T) {
	for fields, want := range map[string]int{
		`"moe_layer_freq": 1`:                                       4,
		`"first_k_dense_replace": 1`:                                3,
		`"first_k_dense_replace": 1, "moe_layer_freq": 2`:           1,
		`"moe_layer_freq": [0, 1, 1, 1]`:                            3,
		`"decoder_sparse_step": 2, "mlp_only_layers": [1]`:          1,
		`"interleave_moe_layer_step": 2`:                            2,
		`"expert_layer_period": 3, "expert_layer_offset": 1`:        1,
		`"moe_layer_start_index": 1, "moe_layer_end_index": 2`:      2,
		`"moe_layer_start_index": 1, "moe_layer_end_index": -1`:     3,
		`"moe_layers_enum": "2,3"`:                                  2,
		`"moe_layers": [3]`:                                         1,
		`"mlp_layer_types": ["dense", "sparse", "sparse", "dense"]`: 2,
		`"num_experts": 1`:                                          0,
	} {
		m := parseWithoutNotes(t, with(moe+","+fields))
		if m.Experts.Layers != want || m.DenseWeights != int64(4-want)*3*64*96 {
			t.Errorf("%s: %d layers with experts, and %d dense weights", fields, m.Experts.Layers, m.DenseWeights)
		}
	}
}

func TestSizesOfExperts(t *testing.T) {
	const one, router = 3 * 64 * 32, 64 * 16
	for fields, want := range map[string][3]int64{
		`"n_shared_experts": 2`:                                             {one, 2 * one, router},
		`"shared_expert_intermediate_size": 96`:                             {one, 3 * one, router},
		`"num_shared_experts": 2, "moe_shared_expert_intermediate_size": 8`: {one, one / 2, router},
		`"model_type": "llama4_text", "moe_intermediate_size": null`:        {3 * one, 3 * one, router},
		`"enable_moe_block": true`:                                          {one, 3 * one, router},
		`"routed_expert_hidden_size": 16, "num_shared_experts": 1`:          {one / 4, one, router + 2*64*16},
	} {
		if e := parseWithoutNotes(t, with(moe+","+fields)).Experts; e != (Experts{4, 16, 2, want[0], want[1], want[2]}) {
			t.Errorf("%s: %+v", fields, e)
		}
	}
}

func TestMaxContextIsThatOfVLLM(t *testing.T) {
	for fields, want := range map[string]int{
		`"max_position_embeddings": null`:                                              0,
		`"seq_length": 1000, "model_max_length": 1e30`:                                 1000,
		`"model_max_length": 9000`:                                                     9000,
		`"rope_scaling": {"type": "linear", "factor": 2.0}`:                            8192,
		`"rope_parameters": {"rope_type": "yarn", "factor": 4}`:                        4096,
		`"rope_scaling": {"type": "linear", "factor": 8}, "model_type": "gemma3_text"`: 4096,
		`"rope_scaling": {"type": "longrope"}, "original_max_position_embeddings": 64`: 64,
	} {
		if got := parseWithoutNotes(t, with(fields)).MaxContext; got != want {
			t.Errorf("%s: %d", fields, got)
		}
	}
}

func TestRefusalsNameTheField(t *testing.T) {
	for fields, want := range map[string]string{
		`"hidden_size": null`:                                         "hidden_size is missing",
		`"hidden_size": "64"`:                                         `hidden_size = "64": expected a number`,
		`"hidden_size": 64.5`:                                         "hidden_size = 64.5",
		`"hidden_size": 0`:                                            "hidden_size = 0: expected a positive",
		`"num_hidden_layers": 1e12`:                                   "num_hidden_layers = 1e12",
		`"num_key_value_heads": 9`:                                    "kv_heads is 9",
		`"is_encoder_decoder": true`:                                  "is_encoder_decoder = true: an encoder-decoder",
		`"architectures": ["Qwen3ForSequenceClassification"]`:         "only a decoder",
		`"hidden_act": " silu"`:                                       "this activation is not understood",
		`"layer_types": 1, "intermediate_size": [8, 8, 8, 8]`:         "layer_types = 1",
		`"is_causal": false`:                                          "is_causal = false: an encoder",
		`"block_configs": [{}]`:                                       "block_configs",
		`"num_kv_shared_layers": 2`:                                   "num_kv_shared_layers = 2: KV that layers share",
		`"layer_types": ["attention"]`:                                "1 entries for 4 layers",
		`"layer_types": ["attention", "\u001b[2J", "mlp", "mlp"]`:     `layer_types: layer 1 is of a kind that is not understood, "?[2J"`,
		`"layer_types": ["sliding_attention", "mlp", "mlp", "mlp"]`:   "sliding_window is missing",
		`"layer_types": ["linear_attention", "attention", "x", "y"]`:  "layer 2",
		`"layer_types": ["mamba", "attention", "mamba", "attention"]`: "recurrent layers are of a kind",
		`"flavours": [1, 2, 1, 2]`:                                    "flavours = [1, 2, 1, 2]: this seems to shape the layers",
		`"skipped_layers": [2]`:                                       "skipped_layers",
		`"new_attention_config": {"a": 1}`:                            "new_attention_config",
		`"attn_type_list": [0, 0, 0, 1]`:                              "lightning",
		`"per_layer_config": {"1": {"skip": ["mlp"]}}`:                "per_layer_config.1.skip",
		`"index_topk": 8`:                                             "index_topk = 8",
		`"num_experts_per_tok": 2, "count_of_experts": 8`:             "num_experts is missing",
		`"num_experts": 8`:                                            "num_experts_per_tok is missing",
		moe + `, "num_experts_per_tok": 17`:                           "per_token is 17",
		moe + `, "moe_intermediate_size": [8, 8, 4, 8]`:               "layer 2 has other experts",
		mla + `, "v_head_dim": null`:                                  "v_head_dim is missing",
		mamba:                                                         "does not say which have attention",
		mamba + `, "hybrid_override_pattern": "M-M-"`:                 "no layer has attention",
		"\n]": "not JSON: line 14",
	} {
		if _, err := Parse(with(fields)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", fields, err)
		}
	}
	for _, config := range []string{"", "null", "[]", "{}", `{"text_config": 1}`, string(with("")) + strings.Repeat(" ", MaxConfigBytes)} {
		if _, err := Parse([]byte(config)); err == nil {
			t.Errorf("%.20q is read", config)
		}
	}
}

func TestAssumptionsAreNoted(t *testing.T) {
	for config, want := range map[string]string{
		string(with(`"extra_kv_heads": 2, "other_window": 0, "attention_dropout": 0.1`)): "speed: extra_kv_heads = 2.",
		string(with(`"hidden_act": "gelu"`)):                                             "is taken to have no gate",
		string(with(`"tie_word_embeddings": null`)):                                      "taken to be false",
		string(with(`"tie_word_embeddings": null, "transformers_version": "4.40.0"`)):    "taken to be true",
		string(with(`"audio_config": {"kind": "new"}`)):                                  "audio_config is not understood",
		string(with(`"vision_config": {"hidden_size": 64, "depth": 2}`)):                 "is an estimate",
		fmt.Sprintf(`{"text_config": %s}`, with(`"num_key_value_heads": null`)):          "text_config.num_key_value_heads is missing",
	} {
		if m, err := Parse([]byte(config)); err != nil || len(m.Notes) != 1 || !strings.Contains(m.Notes[0], want) {
			t.Errorf("want %q, got %+v, %v", want, m, err)
		}
	}
}

func TestAnyConfigIsRefusedOrSound(t *testing.T) {
	var bases []map[string]json.RawMessage
	all := map[string]json.RawMessage{}
	for _, fields := range []string{
		"", moe + `, "n_shared_experts": 1, "moe_latent_size": 8, "moe_layer_freq": 1, "expert_layer_period": 1, "decoder_sparse_step": 1`,
		sparse + `, "index_topk_freq": 2`, sparse + `, "o_lora_rank": 4, "o_groups": 1, "head_dim": 8, "sliding_window": 4, "compress_ratios": [4, 4, 0, 8]`,
		delta + `, "full_attention_interval": 2`, mamba + `, "hybrid_override_pattern": "M-*-"`, `"sliding_window": 8, "sliding_window_pattern": 2`,
		`"mamba_dt_rank": 4, "mamba_expand": 2, "mamba_d_state": 16, "mamba_d_conv": 4, "attn_layer_period": 2`,
		`"conv_L_cache": 3, "full_attn_idxs": [3], "block_auto_adjust_ff_dim": true, "block_multiple_of": 8, "block_ffn_dim_multiplier": 1.5`,
		`"quantization_config": {"quant_method": "fp8", "ignored_layers": ["layers.3.mlp", "layers.99999999999999999999"]}, "per_layer_config": {},
		"vision_config": {"depth": 262144, "hidden_size": 2}, "layer_types": null, "attention_chunk_size": 0, "no_rope_layers": null, "linear_attn_config": null`,
	} {
		var base map[string]json.RawMessage
		if err := json.Unmarshal(with(fields), &base); err != nil {
			t.Fatal(err)
		}
		bases = append(bases, base)
		maps.Copy(all, base)
	}
	values := strings.Fields(`null 0 1 -1 3 1024 262144 262144 1073741824 1e999 0.5 true "" "auto" "\u001b" [] [0] [-1,4,0,1] ["mamba","moe","attention","mlp"] {} {"":1} {"0":{"head_dim":0}}`)
	rapid.Check(t, func(t *rapid.T) {
		config := maps.Clone(rapid.SampledFrom(bases).Draw(t, "base"))
		for range 20 {
			changed := maps.Clone(config)
			name := rapid.SampledFrom(slices.Sorted(maps.Keys(rapid.SampledFrom([]map[string]json.RawMessage{config, all}).Draw(t, "from")))).Draw(t, "name")
			changed[name] = json.RawMessage(rapid.SampledFrom(values).Draw(t, "value"))
			m, err := Parse(testenv.Must(json.Marshal(changed)))
			if err != nil {
				if strings.Contains(err.Error(), "\x1b") {
					t.Fatalf("%q", err)
				}
				continue
			}
			if total, active := m.Parameters(); m.Check() != nil || active <= 0 || active > total {
				t.Fatalf("%+v: %v", m, m.Check())
			}
			config = changed
		}
	})
}
