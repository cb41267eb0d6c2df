package virtual

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
)

// A shot is a session of one request. It shares no prefix, unless it has hash ids, which cover 512 tokens each.
type shot struct {
	atMs, input, output int
	hashIDs             string
}

func shots(t *testing.T, all ...shot) iter.Seq[workload.Arrival] {
	var lines strings.Builder
	for i, s := range all {
		fmt.Fprintf(&lines, `{"chat_id":%d,"parent_chat_id":-1,"timestamp":%v,"input_length":%d,"output_length":%d,"hash_ids":[%s]}`+"\n",
			i, float64(s.atMs)/1000, s.input, s.output, s.hashIDs)
	}
	return testenv.Must(formats.Read(t.Context(), "shots", strings.NewReader(lines.String()), formats.Options{})).Recorded()
}

// A routing is what the tests read of a row of the breakdown.
type routing struct {
	InputLength int           `json:"input_length"`
	CacheHit    int           `json:"cache_hit"`
	Candidates  []schema.Load `json:"candidates"`
	Outcome     string        `json:"outcome"`
	PrefillHit  int           `json:"prefill_cached_tokens"`
}

// lastRouting returns how the last of some shots was routed. No other may have its length.
func lastRouting(t *testing.T, config cluster.Config, all ...shot) routing {
	dir := t.TempDir()
	play(t, config, Options{Dir: dir, FullLogs: true, Timeout: time.Second}, session.Player{}, shots(t, all...))
	for line := range bytes.Lines(testenv.Must(os.ReadFile(filepath.Join(dir, "breakdown.jsonl")))) {
		var row routing
		if err := json.Unmarshal(line, &row); err != nil {
			t.Fatal(err)
		}
		if row.InputLength == all[len(all)-1].input {
			return row
		}
	}
	t.Fatal("the breakdown lacks the last request")
	return routing{}
}

// loadAfter returns what the router takes the first worker's load to be, so long after it
// was sent a prompt of 1,000 tokens. That takes two steps of 10 ms, and its reply four more.
func loadAfter(t *testing.T, config cluster.Config, ms int) schema.Load {
	return lastRouting(t, config, shot{input: 1000, output: 5}, shot{atMs: ms, input: 7, output: 1}).Candidates[0]
}

func TestTheRouterFollowsARequestToItsFirstTokenAndItsEnd(t *testing.T) {
	for ms, want := range map[int]schema.Load{
		15: {NumRequests: 1, OngoingTokens: 1000, PendingPrefillTokens: 1000},
		25: {NumRequests: 1, OngoingTokens: 1000},
		55: {NumRequests: 1, OngoingTokens: 1000},
		65: {},
	} {
		if got := loadAfter(t, testConfig(), ms); got != want {
			t.Errorf("after %d ms the load is %+v, want %+v", ms, got, want)
		}
	}
}

func TestAPrefillWorkerHasNoLoadOnceItHasAnswered(t *testing.T) {
	config := testConfig()
	disaggregate(&config)
	for ms, want := range map[int]schema.Load{15: {NumRequests: 1, OngoingTokens: 1000, PendingPrefillTokens: 1000}, 25: {}} {
		if got := loadAfter(t, config, ms); got != want {
			t.Errorf("after %d ms the load is %+v, want %+v", ms, got, want)
		}
	}
}

func TestTheShadowCacheIsAsLargeAsThePool(t *testing.T) {
	// The pool is 16 of the router's blocks. Beside 12 whole blocks both shared ones stay, and beside 15 only one.
	first, again := shot{input: 1500, output: 1, hashIDs: "1,2,3"}, shot{atMs: 500, input: 1400, output: 1, hashIDs: "1,2,4"}
	for between, want := range map[shot]int{
		{100, 6144, 1, "11,12,13,14,15,16,17,18,19,20,21,22"}:             1024,
		{100, 8190, 1, "11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26"}: 512,
	} {
		if got := lastRouting(t, oneWorker(), first, between, again).CacheHit; got != want {
			t.Errorf("after %d other tokens in a pool of 8192 the router expects a hit of %d, want %d", between.input, got, want)
		}
	}
}

func TestTheShadowCacheIsAsLargeAsHostMemory(t *testing.T) {
	config := oneWorker()
	config.Simulator.Engine.HostBytes = 1 << 30
	got := lastRouting(t, config, shot{0, 1500, 1, "1,2,3"}, shot{100, 8190, 1, "11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26"}, shot{500, 1400, 1, "1,2,4"})
	if got.CacheHit != 1024 {
		t.Errorf("the router expects a hit of %d, want the 1024 that host memory holds", got.CacheHit)
	}
}

func TestTheBreakdownHasThePrefillWorkersHitAndTheOutcome(t *testing.T) {
	config := testConfig()
	disaggregate(&config)
	config.PrefillWorkers = 1
	// A reply of 500 tokens outlasts the timeout.
	for output, want := range map[int]string{5: "finished", 500: "abandoned"} {
		got := lastRouting(t, config, shot{0, 1500, 1, "1,2,3"}, shot{500, 1400, output, "1,2,4"})
		if got.PrefillHit != 1024 || got.Outcome != want {
			t.Errorf("a reply of %d is %s after a hit of %d, want %s and 1024", output, got.Outcome, got.PrefillHit, want)
		}
	}
}

func TestKVEventsShowWhatAnApproximateIndexMisses(t *testing.T) {
	first := shot{input: 1024, output: 1, hashIDs: "1,2"}
	again := func(ms int) shot { return shot{atMs: ms, input: 1100, output: 1, hashIDs: "1,2,3"} }
	for name, c := range map[string]struct {
		shots  []shot
		events int
	}{
		"the second chunk is being computed": {[]shot{first, again(15)}, 512},
		"another prompt has evicted most":    {[]shot{first, {atMs: 100, input: 8000, output: 1}, again(900)}, 192},
	} {
		for option, want := range map[string]int{"use_kv_events=true": c.events, "use_kv_events=false": 1024} {
			config := testConfig()
			config.Workers, config.Routing.Policy, config.Routing.Options = 1, route.Dynamo, []string{option}
			if got := lastRouting(t, config, c.shots...).CacheHit; got != want {
				t.Errorf("%s: with %s the router expects a hit of %d, want %d", name, option, got, want)
			}
		}
	}
}
