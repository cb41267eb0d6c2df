package virtual

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

func oneWorker() cluster.Config {
	config := testConfig()
	config.Workers = 1
	return config
}

// scrapesOf returns each worker's scrapes, of which the second is at 45 ms and the last is after the run.
func scrapesOf(t *testing.T, config cluster.Config, all ...shot) (byWorker [][]schema.ScrapeRow) {
	var urls []string
	keep := func(row schema.ScrapeRow) {
		if !slices.Contains(urls, row.URL) {
			urls, byWorker = append(urls, row.URL), append(byWorker, nil)
		}
		i := slices.Index(urls, row.URL)
		byWorker[i] = append(byWorker[i], row)
	}
	play(t, config, Options{OnScrape: keep, ScrapeInterval: 45 * time.Millisecond}, session.Player{}, shots(t, all...))
	return byWorker
}

func lastOf(rows []schema.ScrapeRow) schema.ScrapeRow { return rows[len(rows)-1] }

func expectFigure(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 1e-9 {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestAPrefillInMidReplyIsItsLongestGap(t *testing.T) {
	config := oneWorker()
	config.Simulator.Engine.Cost.Token = 10 * time.Microsecond
	r := play(t, config, Options{}, session.Player{}, shots(t, shot{input: 100, output: 10}, shot{atMs: 25, input: 499, output: 1}))[1]
	// Eight steps compute one token, and one step 500.
	expectFigure(t, "the longest gap", *r.MaxGapS, 0.015)
	if want := [][2]int64{{10_010, 8}, {15_000, 1}}; !slices.Equal(r.ITLMicros, want) {
		t.Errorf("the gaps are %v, want %v", r.ITLMicros, want)
	}
}

func TestATimeoutMakesRoomAtTheNextStep(t *testing.T) {
	config := oneWorker()
	config.Simulator.Engine.MaxSeqs = 1
	r := play(t, config, Options{Timeout: 105 * time.Millisecond}, session.Player{}, shots(t, shot{input: 100, output: 100}, shot{atMs: 55, input: 100, output: 1}))[1]
	if r.TTFTS == nil {
		t.Fatalf("the request that waited ended as %s", r.Status)
	}
	// The step under way at the timeout ends at 110 ms, and the prefill at 120.
	expectFigure(t, "the TTFT", *r.TTFTS, 0.065)
}

func TestOnlyMooncakeCountsTransferredTokensAsCached(t *testing.T) {
	// The decode worker computes the prompt's last token again.
	for connector, want := range map[route.Connector]float64{"nixl": 0, "mooncake": 999} {
		config := testConfig()
		disaggregate(&config)
		config.Routing.Connector = connector
		r := play(t, config, Options{}, session.Player{}, shots(t, shot{input: 1000, output: 5}))[0]
		expectFigure(t, "the cached count with the connector "+string(connector), float64(*r.CachedTokens), want)
	}
}

func TestAPrefillWorkerFreesItsBlocksAtTheFirstToken(t *testing.T) {
	config := testConfig()
	disaggregate(&config)
	scrapes := scrapesOf(t, config, shot{input: 1000, output: 5})
	expectFigure(t, "the prefill worker's KV usage", *scrapes[0][1].KVUsage, 0)
	expectFigure(t, "the decode worker's KV usage", *scrapes[2][1].KVUsage, 63.0/512)
	for i, want := range []string{schema.Prefill, schema.Prefill, schema.Decode} {
		if got := scrapes[i][0].Role; got != want {
			t.Errorf("worker %d has the role %q, want %q", i, got, want)
		}
	}
}

func TestAWorkersTTFTIsItsAPIServerItsQueueAndItsPrefill(t *testing.T) {
	config := oneWorker()
	config.Simulator.Engine.MaxSeqs, config.Simulator.Engine.Cost.Request = 1, 3*time.Millisecond
	// The second waits for all six steps of the first.
	row := lastOf(scrapesOf(t, config, shot{input: 1000, output: 5}, shot{input: 1000, output: 5})[0])
	expectFigure(t, "the time in the queue", row.Queue.Sum, 0+0.060)
	expectFigure(t, "the time of prefills", row.Prefill.Sum, 0.020+0.020)
	expectFigure(t, "the time to first tokens", row.TTFT.Sum, 0.023+0.083)
	expectFigure(t, "the count of first tokens", row.TTFT.Count, 2)
	expectFigure(t, "the count of prompt tokens", *row.Queries, 2000)
}

func TestRanksAddUpTheirRequestsButNotTheirKVUsage(t *testing.T) {
	config := oneWorker()
	config.Simulator.Ranks, config.Simulator.Engine.MaxSeqs = 2, 1
	long, short := shot{input: 1000, output: 5}, shot{input: 100, output: 20}
	row := scrapesOf(t, config, long, short, short, short)[0][1]
	expectFigure(t, "running", *row.Running, 2)
	expectFigure(t, "waiting", *row.Waiting, 2)
	expectFigure(t, "the KV usage", *row.KVUsage, 63.0/512)
	expectFigure(t, "the pool of one rank", *row.PoolTokens, 8192)
}

func TestHitsAreCountedByWhereTheyCameFrom(t *testing.T) {
	// The two prompts share 1,024 tokens.
	first, again := shot{input: 1500, output: 1, hashIDs: "1,2,3"}, shot{atMs: 500, input: 1500, output: 1, hashIDs: "1,2,4"}

	config := testConfig()
	config.Simulator.StoreBlocks = 1000
	row := lastOf(scrapesOf(t, config, first, again)[1])
	expectFigure(t, "what the second worker read from the store", *row.ExternalHits, 1024)
	expectFigure(t, "what it read from host memory", *row.HostHits, 0)
	expectFigure(t, "all its hits", *row.Hits, 1024)

	config = oneWorker()
	config.Simulator.Engine.HostBytes = 1 << 30
	fillsThePool := shot{atMs: 100, input: 8190, output: 1, hashIDs: "11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26"}
	row = lastOf(scrapesOf(t, config, first, fillsThePool, again)[0])
	expectFigure(t, "what a worker read from host memory after an eviction", *row.HostHits, 1024)
	expectFigure(t, "what it read from elsewhere", *row.ExternalHits, 0)
}

func TestAPreemptionIsCounted(t *testing.T) {
	// Both prompts fit the pool of 8,192 tokens, but not with their replies.
	large := shot{input: 4000, output: 200}
	expectFigure(t, "the count of preemptions", *lastOf(scrapesOf(t, oneWorker(), large, large)[0]).Preemptions, 1)
}

func TestAPrefillThatWaitsForBlocksStartsWhenTheyAreFreed(t *testing.T) {
	config := testConfig()
	disaggregate(&config)
	config.PrefillWorkers = 1
	// The first takes 16 steps, 500 blocks of 16,000 bytes at 1 GB/s, and a step to decode. Only then does the second fit.
	large := shot{input: 8000, output: 1}
	records := play(t, config, Options{Timeout: time.Second}, session.Player{}, shots(t, large, large))
	for i, want := range []float64{0.178, 0.356} {
		expectFigure(t, "the latency", *records[i].LatencyS, want)
	}
}

func TestALoadThatFailsIsAnErrorOfTheServer(t *testing.T) {
	// With this fault the second prompt's hit ends inside a block, which the store does not have.
	config := oneWorker()
	config.Simulator.StoreBlocks = 1000
	engine := &config.Simulator.Engine
	engine.Fault, engine.ContextParallel, engine.Hybrid, engine.Speculative, engine.PrefixCaching = "unaligned-hit", 2, true, true, false
	r := play(t, config, Options{Timeout: time.Second}, session.Player{}, shots(t, shot{0, 1025, 1, "1,2,3"}, shot{500, 1025, 1, "1,2,3"}))[1]
	if r.Status != metrics.StatusError || *r.ErrorKind != metrics.KindStreamError {
		t.Errorf("the request ends as %s after %v s", r.Status, *r.LatencyS)
	}
}

func TestASnapshotCountsCachedBlocksAsFree(t *testing.T) {
	// At 250 ms the first has left 64 blocks in the cache, and the second holds 10.
	dir := t.TempDir()
	play(t, oneWorker(), Options{Dir: dir, FullLogs: true}, session.Player{}, shots(t, shot{0, 1024, 1, "1,2"}, shot{205, 150, 10, "3"}))
	var row schema.Snapshot
	if err := json.Unmarshal(bytes.Split(testenv.Must(os.ReadFile(filepath.Join(dir, "kv_0.jsonl"))), []byte("\n"))[1], &row); err != nil {
		t.Fatal(err)
	}
	if row.TotalBlocks != 512 || row.FreeBlocks != 502 || row.CachedBlocks != 64 || len(row.Running) != 1 || row.Running[0].Blocks != 10 {
		t.Errorf("the snapshot is %+v", row)
	}
}
