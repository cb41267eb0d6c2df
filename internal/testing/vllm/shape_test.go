package vllm

import (
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/shape"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// An architecture is a model that transformers has built, with its counts of parameters.
// Experts and KV are 0 where its modules have unusual names.
type architecture struct {
	Name, Config            string
	Parameters, Experts, KV float64
}

// compare returns "refused", "noted", "right", or "wrong", and the error in the count of parameters.
func (a architecture) compare() (outcome string, miss float64) {
	m, err := shape.Parse([]byte(a.Config))
	if err != nil {
		return "refused", 0
	}
	total, _ := m.Parameters()
	miss = float64(total)/a.Parameters - 1
	right := math.Abs(miss) <= 0.01 || m.EncoderWeights > 0 && math.Abs(miss) <= 0.05
	if a.Experts > 0 {
		right = right && math.Abs(float64(int64(m.Experts.Layers*m.Experts.Count)*m.Experts.Weights)/a.Experts-1) < 0.001
	}
	// The projections tell the size of a token's KV.
	if a.KV > 0 && !slices.ContainsFunc(m.Mixers, func(mixer shape.Mixer) bool { return mixer.Kind == shape.Latent }) {
		values := 0
		for _, mixer := range m.Mixers {
			values += mixer.Layers * mixer.KVHeads * (mixer.KeySize + mixer.ValueSize)
		}
		right = right && float64(values*m.Width) == a.KV
	}
	switch {
	case len(m.Notes) > 0:
		return "noted", miss
	case right:
		return "right", miss
	}
	return "wrong", miss
}

func TestRealArchitecturesAreNeverWrongInSilence(t *testing.T) {
	testenv.Real(t)
	path := filepath.Join(t.TempDir(), "architectures.jsonl")
	realtest.Exits(t, 0, python(t, pythonFile("architectures.py"), path))
	file := testenv.Must(os.Open(path))
	defer file.Close()

	mustBeRight := regexp.MustCompile(`^(Llama4?|Mixtral|Qwen3(_5)?(Moe|Next)?|GptOss|Deepseek(V3|V32|V4)|Glm(4Moe|MoeDsa)|MiniMaxM2|KimiLinear|Gemma3|NemotronH|Jamba|FalconH1)For| \{`)
	named, unnamed := map[string]int{}, map[string]int{}
	var misses []float64
	for a, err := range files.ReadJSONLines[architecture](file, nil) {
		if err != nil {
			t.Fatal(err)
		}
		outcome, miss := a.compare()
		named[outcome]++
		if outcome == "wrong" || outcome != "right" && mustBeRight.MatchString(a.Name) {
			t.Errorf("%s: %s, with %+.1f%% parameters", a.Name, outcome, 100*miss)
		} else if outcome == "right" {
			misses = append(misses, math.Abs(miss))
		}

		// This shows how a model fares that is newer than the reader.
		a.Config = strings.ReplaceAll(a.Config, `"model_type": "`, `"model_type": "new_`)
		outcome, miss = a.compare()
		if unnamed[outcome]++; outcome == "wrong" {
			t.Logf("under a new model_type, %s has %+.1f%% parameters", a.Name, 100*miss)
		}
	}
	if named["right"] < 130 {
		t.Fatalf("too few are right: %v", named)
	}
	slices.Sort(misses)
	t.Logf("%v; those that are right miss by %.3f%% at the median, and %d by more than 1%%", named, 100*misses[len(misses)/2],
		len(misses)-slices.IndexFunc(append(misses, 1), func(miss float64) bool { return miss > 0.01 }))
	t.Logf("under a new model_type: %v", unnamed)
}
