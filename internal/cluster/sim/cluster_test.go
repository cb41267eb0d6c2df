package sim

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/turnload/turnload/internal/cluster/engine"
	"github.com/turnload/turnload/internal/cluster/proxy"
	"github.com/turnload/turnload/internal/cluster/route"
	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// readLog returns the rows that can be read so far.
func readLog[T any](t *testing.T, dir, name string) (rows []T) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	if filepath.Ext(name) == ".zst" {
		if data, err = zstd.DecodeTo(nil, data); err != nil {
			return nil
		}
	}
	for row, err := range files.ReadJSONLines[T](strings.NewReader(string(data)), nil) {
		if err == nil {
			rows = append(rows, row)
		}
	}
	return rows
}

func TestLogsAreReadableWhileTheClusterRuns(t *testing.T) {
	config := testConfig()
	config.Workers, config.Routing.Policy, config.LogDir = 2, string(route.RoundRobin), filepath.Join(t.TempDir(), "logs")
	urls, stop := start(t, config)
	for _, id := range []string{"first", "second"} {
		body{Prompt: ids(600), MaxTokens: 2, Stream: true}.ask(t, urls[0], http.Header{"X-Request-Id": {id}})
	}
	var steps []folder.Step
	testenv.Eventually(t, "the logs", func() bool {
		steps = readLog[folder.Step](t, config.LogDir, "engine_1.jsonl.zst")
		return len(steps) == 3 && len(readLog[folder.BreakdownRow](t, config.LogDir, "breakdown.jsonl")) == 2 &&
			slices.ContainsFunc(readLog[folder.Snapshot](t, config.LogDir, "kv_1.jsonl"), func(s folder.Snapshot) bool {
				return s.TotalBlocks == 256 && s.FreeBlocks == 256 && s.CachedBlocks == 37 && s.Running != nil
			})
	})
	for i, want := range []folder.Step{
		{TotalTokens: 512, PrefillTokens: 512, New: 1, Requests: []folder.Scheduled{{Tokens: 512, Phase: "prefill", New: true}}},
		{TotalTokens: 88, PrefillTokens: 88, RunningScheduled: 1, Requests: []folder.Scheduled{{Tokens: 88, Phase: "prefill"}}},
		{TotalTokens: 1, DecodeTokens: 1, RunningScheduled: 1, Requests: []folder.Scheduled{{Tokens: 1, Phase: "decode"}}},
	} {
		want.Unix, want.Monotonic, want.StepID, want.Worker = steps[i].Unix, steps[i].Monotonic, int64(i), "1"
		want.RunningTotal, want.PreemptedIDs, want.Requests[0].ID = 1, []string{}, "cmpl-second-0"
		if !reflect.DeepEqual(steps[i], want) {
			t.Errorf("step is %+v, want %+v", steps[i], want)
		}
	}
	row := readLog[folder.BreakdownRow](t, config.LogDir, "breakdown.jsonl")[1]
	if row.RequestID != "second" || row.ChosenIndex != 1 || row.ChosenURL != urls[2] || steps[0].Unix < row.DecidedAt-1 {
		t.Errorf("the breakdown has %+v, want the second request on worker 1", row)
	}
	if report := stop(); report.Steps != 6 {
		t.Errorf("%d steps are reported, want 6", report.Steps)
	}
	config.Warn = func(err error) { t.Error(err) }
	if _, err := Open(config); err == nil || len(readLog[folder.Step](t, config.LogDir, "engine_1.jsonl.zst")) != 3 {
		t.Errorf("opening the same folder again gave %v, or lost its logs", err)
	}
}

func TestSplitClusterTransfersOnlyWhatIsMissing(t *testing.T) {
	const block = 16 * 1000
	for _, test := range []struct {
		connector proxy.Connector
		hybrid    bool
		fault     engine.Fault
		hits      float64
		blocks    float64
	}{
		{proxy.NIXL, false, "", 96, 7 + 1},
		{proxy.Mooncake, false, "", 96, 7 + 1},
		{proxy.NIXL, true, "", 96, 8 + 2},
		{proxy.NIXL, true, engine.JointHit, 0, 8 + 8},
	} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			config := testConfig()
			config.Workers, config.PrefillWorkers, config.DecodeWorkers, config.Routing.Connector = 0, 1, 1, string(test.connector)
			config.Simulator.Engine.Hybrid, config.Simulator.Engine.Fault = test.hybrid, test.fault
			urls, _ := start(t, config)
			for _, stream := range []bool{true, false} {
				got := body{Prompt: ids(100), MaxTokens: 5, Stream: stream}.ask(t, urls[0], nil)
				if got.status != http.StatusOK || got.usage.Completion != 5 || got.usage.Cached != 99 {
					t.Fatalf("got %+v, want 5 tokens, and the transferred ones counted as cached", got)
				}
			}
			prefill, decode := urls[1], urls[2]
			got := [...]float64{
				metric(t, prefill, "generation_tokens_total"), metric(t, prefill, "prefix_cache_hits_total"), metric(t, prefill, "kv_cache_usage_perc"),
				metric(t, decode, "prefix_cache_hits_total"), metric(t, decode, "nixl_bytes_transferred") / block,
			}
			if want := [...]float64{2, 96, 0, test.hits, test.blocks}; got != want {
				t.Errorf("prefill tokens, hits and usage, and decode hits and blocks are %v, want %v", got, want)
			}
		})
	}
}
