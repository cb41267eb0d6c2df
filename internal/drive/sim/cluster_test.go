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

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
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
	config.Workers, config.Routing.Policy, config.LogDir = 2, route.RoundRobin, filepath.Join(t.TempDir(), "logs")
	urls, stop := start(t, config)
	for _, id := range []string{"first", "second"} {
		body{Prompt: ids(600), MaxTokens: 2, Stream: true}.ask(t, urls[0], http.Header{"X-Request-Id": {id}})
	}
	var steps []schema.Step
	testenv.Eventually(t, "the logs", func() bool {
		steps = readLog[schema.Step](t, config.LogDir, "engine_1.jsonl.zst")
		return len(steps) == 3 && len(readLog[schema.BreakdownRow](t, config.LogDir, "breakdown.jsonl")) == 2 &&
			slices.ContainsFunc(readLog[schema.Snapshot](t, config.LogDir, "kv_1.jsonl"), func(s schema.Snapshot) bool {
				return s.TotalBlocks == 256 && s.FreeBlocks == 256 && s.CachedBlocks == 37 && s.Running != nil
			})
	})
	for i, want := range []schema.Step{
		{TotalTokens: 512, PrefillTokens: 512, New: 1, Requests: []schema.Scheduled{{Tokens: 512, Phase: "prefill", New: true}}},
		{TotalTokens: 88, PrefillTokens: 88, RunningScheduled: 1, Requests: []schema.Scheduled{{Tokens: 88, Phase: "prefill"}}},
		{TotalTokens: 1, DecodeTokens: 1, RunningScheduled: 1, Requests: []schema.Scheduled{{Tokens: 1, Phase: "decode"}}},
	} {
		want.Unix, want.Monotonic, want.StepID, want.Worker = steps[i].Unix, steps[i].Monotonic, int64(i), "1"
		want.RunningTotal, want.PreemptedIDs, want.Requests[0].ID = 1, []string{}, "cmpl-second-0"
		if !reflect.DeepEqual(steps[i], want) {
			t.Errorf("step is %+v, want %+v", steps[i], want)
		}
	}
	row := readLog[schema.BreakdownRow](t, config.LogDir, "breakdown.jsonl")[1]
	if row.RequestID != "second" || row.ChosenIndex != 1 || row.ChosenURL != urls[2] || steps[0].Unix < row.DecidedAt-1 {
		t.Errorf("the breakdown has %+v, want the second request on worker 1", row)
	}
	if report := stop(); report.Steps != 6 {
		t.Errorf("%d steps are reported, want 6", report.Steps)
	}
	config.Warn = func(err error) { t.Error(err) }
	if _, err := Open(config); err == nil || len(readLog[schema.Step](t, config.LogDir, "engine_1.jsonl.zst")) != 3 {
		t.Errorf("opening the same folder again gave %v, or lost its logs", err)
	}
}

func TestDisaggregatedClusterTransfersOnlyWhatIsMissing(t *testing.T) {
	const block = 16 * 1000
	for _, test := range []struct {
		connector route.Connector
		hybrid    bool
		fault     engine.Fault
		hits      float64
		blocks    float64
	}{
		{route.NIXL, false, "", 96, 7 + 1},
		{route.Mooncake, false, "", 96, 7 + 1},
		{route.NIXL, true, "", 96, 8 + 2},
		{route.NIXL, true, engine.JointHit, 0, 8 + 8},
	} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			config := testConfig()
			config.Workers, config.PrefillWorkers, config.DecodeWorkers, config.Routing.Connector = 0, 1, 1, test.connector
			config.Simulator.Engine.Hybrid, config.Simulator.Engine.Fault = test.hybrid, test.fault
			urls, _ := start(t, config)
			// A nixl decode worker reports the prefill's hit, and a mooncake one all that it was sent.
			cached := map[route.Connector][2]int{route.NIXL: {0, 96}, route.Mooncake: {99, 99}}[test.connector]
			for i, stream := range []bool{true, false} {
				got := body{Prompt: ids(100), MaxTokens: 5, Stream: stream}.ask(t, urls[0], nil)
				if got.status != http.StatusOK || got.usage.Completion != 5 || got.usage.Cached != cached[i] {
					t.Fatalf("got %+v, want 5 tokens and %d cached", got, cached[i])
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

func TestEachRankHasItsOwnCacheSeriesAndLogs(t *testing.T) {
	config := testConfig()
	config.Simulator.Ranks, config.LogDir = 2, t.TempDir()
	urls, stop := start(t, config)
	cached := func(rank string) int {
		return body{Prompt: ids(100), MaxTokens: 1}.ask(t, urls[0], http.Header{wire.HeaderRank: {rank}}).usage.Cached
	}
	// Without a number, idle ranks take turns from the first.
	if got, want := [...]int{cached("1"), cached("1"), cached("any"), cached("")}, [...]int{0, 96, 0, 96}; got != want {
		t.Errorf("the cached tokens are %v, want %v", got, want)
	}
	refused := body{Prompt: ids(100)}.ask(t, urls[0], http.Header{wire.HeaderRank: {"2"}})
	if refused.status != http.StatusBadRequest || !strings.Contains(refused.raw, "out of range [0, 2)") {
		t.Errorf("a rank that does not exist gives %+v", refused)
	}
	page := get(t, urls[0]+"/metrics")
	for _, want := range []string{
		`vllm:prefix_cache_hits_total{engine="0",model_name="turnload-sim"} 0`,
		`vllm:prefix_cache_hits_total{engine="1",model_name="turnload-sim"} 192`,
		`vllm:request_prefill_time_seconds_count{engine="1",model_name="turnload-sim"} 3`,
		`kv_cache_size_tokens="4096",model_name="turnload-sim",num_gpu_blocks="512"} 1`,
	} {
		if !strings.Contains(page, want+"\n") {
			t.Errorf("/metrics lacks %s", want)
		}
	}
	stop()
	steps := readLog[schema.Step](t, config.LogDir, "engine_0_rank1.jsonl.zst")
	if len(steps) != 3 || steps[0].Worker != "0_rank1" || len(readLog[schema.Snapshot](t, config.LogDir, "kv_0_rank0.jsonl")) == 0 {
		t.Errorf("rank 1 logged %+v, want three steps of 0_rank1, and snapshots of rank 0", steps)
	}
}

func TestDisaggregatedClusterWithRanks(t *testing.T) {
	for _, connector := range []route.Connector{route.NIXL, route.Mooncake} {
		config := testConfig()
		config.Workers, config.PrefillWorkers, config.DecodeWorkers = 0, 1, 1
		config.Routing.Connector, config.Simulator.Ranks = connector, 2
		urls, _ := start(t, config)
		for range 4 {
			if got := (body{Prompt: ids(100), MaxTokens: 2}).ask(t, urls[0], nil); got.usage.Completion != 2 {
				t.Errorf("%s: got %+v", connector, got)
			}
		}
	}
}

func TestADecodeFailsIfItsKVWasLostWithThePrefillWorker(t *testing.T) {
	config := testConfig()
	config.Workers = 2
	cluster, _ := startCluster(t, config, func(err error) { t.Error(err) })
	urls := cluster.URLs()
	for _, killed := range []bool{false, true} {
		prefilled := body{Prompt: ids(100), MaxTokens: 1, Transfer: []byte(`{"do_remote_decode":true}`)}.ask(t, urls[0], nil)
		if killed {
			cluster.Kill(0)
		}
		decoded := body{Prompt: ids(100), MaxTokens: 2, Transfer: testenv.Must(wire.TransferParams([]byte(prefilled.raw)))}.ask(t, urls[1], nil)
		if failed := strings.Contains(decoded.fail, worker.ErrPrefillLost.Error()); failed != killed || failed == (decoded.status == http.StatusOK) {
			t.Errorf("killed %v: got %+v", killed, decoded)
		}
	}
}
