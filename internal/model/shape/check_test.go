package shape

import (
	"math"
	"strings"
	"testing"
)

func TestCheckNamesTheKeyOfAnEditedModel(t *testing.T) {
	for want, edit := range map[string]func(*Model){
		"layers is 0":                 func(m *Model) { m.Layers = 0 },
		"number of mixers is 0":       func(m *Model) { m.Mixers = nil },
		"attention layers is 0":       func(m *Model) { m.Mixers = m.Mixers[:1] },
		"attention layers is 5":       func(m *Model) { m.Mixers[1].Layers = 5 },
		`mixers[1].kind is "mha"`:     func(m *Model) { m.Mixers[1].Kind = "mha" },
		"mixers[1].kv_heads is 0":     func(m *Model) { m.Mixers[1].KVHeads = 0 },
		"mixers[1].latent_size is 8":  func(m *Model) { m.Mixers[1].LatentSize = 8 },
		"mixers[1].window is -1":      func(m *Model) { m.Mixers[1].Window = -1 },
		"mixers[1].index_heads is 2":  func(m *Model) { m.Mixers[1].IndexHeads = 2 },
		"mixers[0].state_bytes is 0":  func(m *Model) { m.Mixers[0].StateBytes = 0 },
		"mixers[0].weights is 922337": func(m *Model) { m.Mixers[0].Weights = math.MaxInt64 },
		"experts.count is 0":          func(m *Model) { m.Experts.Count = 0 },
		"experts.layers is 0":         func(m *Model) { m.Experts.Layers = 0 },
		"experts.weights is":          func(m *Model) { m.Experts.Weights = maxWeights },
		`formats.kv is "fp4"`:         func(m *Model) { m.Formats.KV = FP4 },
		`formats.dense is ""`:         func(m *Model) { m.Formats.Dense = "" },
		"cannot be shown":             func(m *Model) { m.Notes = []string{"\x1b[2J"} },
	} {
		m := parseWithoutNotes(t, with(moe+","+delta+`, "full_attention_interval": 4`))
		edit(m)
		if err := m.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
