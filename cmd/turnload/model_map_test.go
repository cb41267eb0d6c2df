package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestEachModelGetsItsRequestsWithinItsOwnLimit(t *testing.T) {
	perfect := new(testenv.Perfect)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/models" {
			perfect.ServeHTTP(w, r)
			return
		}
		_, _ = io.WriteString(w, `{"data":[{"id":"base","max_model_len":5000},{"id":"tiny","max_model_len":2000},{"id":"wide \"lora\"","max_model_len":20000}]}`)
	}))
	defer server.Close()
	var rows []string
	for _, model := range []string{"org/opus", "haiku", "other"} {
		for turn := range 3 {
			rows = append(rows, fmt.Sprintf(`{"chat_id":%d,"session_id":%q,"model":%[2]q,"timestamp":0,"input_length":%d,"output_length":5}`, len(rows), model, 1500*(turn+1)*len(model)/5))
		}
	}
	s := setup.New(setup.Replay)
	for key, value := range map[string]string{
		"trace": testenv.Lines(t, rows...), "endpoint": server.URL, "out": filepath.Join(t.TempDir(), "run"), "model-map": `*OPUS=wide "lora",haiku=tiny,*aiku=wrong`,
	} {
		if err := s.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	if err := run.Resolve(&s, func(string) string { return "" }); err != nil {
		t.Fatal(err)
	}
	var plan strings.Builder
	result := testenv.Must(run.Execute(t.Context(), testenv.Must(new(run.Traces).Load(t.Context(), s)), &plan))

	longest := map[string]int{}
	for _, seen := range perfect.Requests() {
		var body struct{ Model string }
		if err := json.Unmarshal(seen.Body, &body); err != nil || strings.Count(string(seen.Body), `"model"`) != 1 {
			t.Fatalf("%v: %.200s", err, seen.Body)
		}
		longest[body.Model] = max(longest[body.Model], len(seen.Prompt)+seen.MaxTokens)
	}
	if want := map[string]int{`wide "lora"`: 7205, "base": 4505, "tiny": 2000}; !maps.Equal(longest, want) {
		t.Errorf("the longest requests were %v, want %v", longest, want)
	}
	steady := result.Summary.Windows.Steady
	if steady.SkippedCount > 0 || steady.ByModel["haiku"].RequestCount != 3+steady.CompactionCount || steady.ByModel["org/opus"].TotalInputTokens != 14_400 {
		t.Errorf("%d skipped, %d summaries, by model %+v", steady.SkippedCount, steady.CompactionCount, steady.ByModel)
	}
	if !strings.Contains(plan.String(), "goes to tiny, whose context limit is 2,000") {
		t.Error(plan.String())
	}
}
