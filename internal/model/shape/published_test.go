package shape

import (
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
)

func published(t *testing.T, name string) *Model {
	return parseWithoutNotes(t, testenv.Must(os.ReadFile(filepath.Join(testenv.Shared(t, "gpu/models"), name+".json"))))
}

func TestPublishedModelsHaveTheirStatedSize(t *testing.T) {
	// In billions, as their makers round them. They differ on whether the embedding is active.
	for name, want := range map[string]struct{ total, active float64 }{
		"DeepSeek-R1": {671, 37}, "DeepSeek-V2-Lite": {15.7, 2.4}, "DeepSeek-V3.2": {671, 37}, "DeepSeek-V4-Pro": {1600, 49},
		"GLM-5": {744, 40}, "GLM-5.2": {744, 40}, "Kimi-K3": {2800, 104}, "Llama-3.1-70B": {70.6, 70.6}, "Llama-3.1-8B": {8.03, 8.03},
		"Mixtral-8x7B": {46.7, 12.9}, "Qwen2.5-7B": {7.61, 7.61}, "Qwen3-235B-A22B": {235, 22}, "Qwen3-30B-A3B": {30.5, 3.3},
		"Qwen3-32B": {32.8, 32.8}, "Qwen3-8B": {8.2, 8.2}, "Qwen3-Coder-480B-A35B": {480, 35}, "Qwen3.5-397B-A17B": {397, 17},
		"gpt-oss-120b": {116.8, 5.1}, "gpt-oss-20b": {20.9, 3.6},
	} {
		m := published(t, name)
		total, active := m.Parameters()
		near := func(n int64, billions, tolerance float64) bool {
			return math.Abs(float64(n)/1e9/billions-1) < tolerance
		}
		if !near(total, want.total, 0.02) || !near(active, want.active, 0.05) && !near(active-times(m.Vocabulary, m.Width), want.active, 0.05) {
			t.Errorf("%s has %d parameters, %d of them active", name, total, active)
		}
	}
}

func TestWeightsAreThoseThatVLLMLogged(t *testing.T) {
	rows := testenv.Must(csv.NewReader(strings.NewReader(string(testenv.Must(os.ReadFile(testenv.Shared(t, "gpu/pools.csv")))))).ReadAll())
	compared := 0
	for _, row := range rows[1:] {
		column := func(name string) string { return row[slices.Index(rows[0], name)] }
		if column("precision") != "bf16" || column("weights_gib") == "" {
			continue
		}
		total, _ := published(t, column("model")).Parameters()
		logged := testenv.Must(strconv.ParseFloat(column("weights_gib"), 64)) * testenv.Must(strconv.ParseFloat(column("tp"), 64))
		if got := 2 * float64(total) / (1 << 30); math.Abs(got/logged-1) > 0.01 {
			t.Errorf("%s: %.2f GiB, and vLLM logged %.2f", column("model"), got, logged)
		}
		compared++
	}
	if compared < 10 {
		t.Errorf("only %d rows were compared", compared)
	}
}
