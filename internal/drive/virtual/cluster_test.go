package virtual

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/drive/sim"
	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/ingest/synth"
	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

func testConfig() cluster.Config {
	routing := route.DefaultConfig()
	routing.Policy = route.RoundRobin
	return cluster.Config{Workers: 2, Routing: routing, Simulator: &worker.Config{
		Model: "m", MaxModelLen: 8192, Ranks: 1,
		Engine: engine.Config{
			MaxBatchedTokens: 512, MaxSeqs: 8, CacheConfig: engine.CacheConfig{Blocks: 512, HashUnit: 16, ContextParallel: 1, PrefixCaching: true},
			Cost: engine.Cost{Step: 10 * time.Millisecond, KVBytesPerToken: 1000, TransferGBps: 1, HostGBps: 1, Scale: 1},
		},
	}}
}

func disaggregate(c *cluster.Config) {
	c.Workers, c.PrefillWorkers, c.DecodeWorkers, c.Routing.Policy = 0, 2, 1, ""
}

func agents(t testing.TB, options synth.Options) iter.Seq[workload.Arrival] {
	made, err := synth.Agents(options)
	if err != nil {
		t.Fatal(err)
	}
	return made.Recorded()
}

func smallAgents(t *testing.T, sessions, output int, think time.Duration) iter.Seq[workload.Arrival] {
	return agents(t, synth.Options{
		Seed: 1, Sessions: sessions, Rate: 20, SystemPrompt: 512, FirstMessage: 600, Turns: 4, NewTokens: 300, Output: output, Think: think, MaxContext: 6000,
	})
}

// oneTurn is a request of 1,000 tokens, which take two steps, for a reply of 5.
func oneTurn(t *testing.T) iter.Seq[workload.Arrival] {
	read, err := formats.Read(t.Context(), "one", strings.NewReader(`{"chat_id":1,"parent_chat_id":-1,"timestamp":0,"input_length":1000,"output_length":5}`), formats.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return read.Recorded()
}

func play(t testing.TB, config cluster.Config, options Options, player session.Player, arrivals iter.Seq[workload.Arrival]) []metrics.Record {
	t.Helper()
	return playWith(t, nil, config, options, player, arrivals)
}

// An event changes the cluster, so long after the start.
type event struct {
	atMs   int
	change func(*Cluster)
}

func playWith(t testing.TB, events []event, config cluster.Config, options Options, player session.Player, arrivals iter.Seq[workload.Arrival]) (records []metrics.Record) {
	t.Helper()
	v := clock.NewVirtual(time.Unix(1e9, 0))
	c, err := New(v, config, options)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range events {
		v.NewTimer(func() { e.change(c) }).Set(v.Now().Add(time.Duration(e.atMs) * time.Millisecond))
	}
	player.Salt, player.OnRecord = "salt", func(r metrics.Record) error { records = append(records, r); return nil }
	clockErr := v.Run(func() { err = player.Run(context.Background(), v, c, arrivals) })
	if err := cmp.Or(clockErr, err, c.Close()); err != nil {
		t.Fatal(err)
	}
	for _, s := range c.servers {
		for _, r := range s.ranks {
			if status := r.Counters(); status.FreeBlocks != status.Blocks || status.Waiting > 0 {
				t.Errorf("a worker is left with %+v", status)
			}
		}
	}
	return records
}

func TestTimesAreThoseOfTheCostModel(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*cluster.Config)
		ttft   float64
	}{
		"one worker": {func(*cluster.Config) {}, 0.020},
		"front end":  {func(c *cluster.Config) { c.Simulator.Engine.Cost.Prompt = 7 * time.Millisecond }, 0.027},
		// The prefill, 63 blocks of 16,000 bytes at 1 GB/s, and the decode worker's step.
		"disaggregated": {disaggregate, 0.020 + 0.001008 + 0.010},
	} {
		config := testConfig()
		test.change(&config)
		r := play(t, config, Options{}, session.Player{}, oneTurn(t))[0]
		if r.Status != metrics.StatusOK || math.Abs(*r.TTFTS-test.ttft) > 1e-9 || *r.TPOTS != 0.01 || *r.MaxGapS != 0.01 || *r.ActualOutputTokens != 5 {
			t.Errorf("%s: %s with TTFT %v and TPOT %v, want %v and 0.01", name, r.Status, *r.TTFTS, *r.TPOTS, test.ttft)
		}
	}
}

func TestTimeoutAndCancellationFreeEveryLeg(t *testing.T) {
	for _, after := range []time.Duration{5, 20, 21, 25, 45} {
		config := testConfig()
		disaggregate(&config)
		after *= time.Millisecond
		r := play(t, config, Options{Timeout: after}, session.Player{}, oneTurn(t))[0]
		if r.ErrorKind == nil || *r.ErrorKind != metrics.KindTimeout || *r.LatencyS != after.Seconds() {
			t.Errorf("with a timeout of %v: %s after %v s", after, r.Status, *r.LatencyS)
		}
		r = play(t, config, Options{}, session.Player{Windows: metrics.Windows{Steady: after}}, oneTurn(t))[0]
		if r.Status != metrics.StatusCancelled {
			t.Errorf("in a run of %v: %s", after, r.Status)
		}
	}
}

func TestFullLogsChangeNoRecord(t *testing.T) {
	config, dir := testConfig(), t.TempDir()
	config.Routing.Policy, config.Simulator.Ranks, config.Simulator.Engine.Cost.Context = "unified", 2, time.Millisecond
	arrivals := smallAgents(t, 30, 40, time.Second)
	var scrapes []schema.ScrapeRow
	logged := play(t, config, Options{Dir: dir, FullLogs: true, ScrapeInterval: time.Second, OnScrape: func(row schema.ScrapeRow) { scrapes = append(scrapes, row) }},
		session.Player{}, arrivals)
	if quick := play(t, config, Options{}, session.Player{}, arrivals); !reflect.DeepEqual(quick, logged) {
		t.Error("jumping over steps has changed the records")
	}
	var cached float64
	for _, r := range logged {
		cached += float64(*r.CachedTokens)
	}
	last := scrapes[len(scrapes)-2:]
	if scraped := *last[0].Hits + *last[1].Hits; scraped != cached || *last[1].Ranks[1].Hits == 0 {
		t.Errorf("the workers count %v hits, and the records %v; the last rank has %v", scraped, cached, *last[1].Ranks[1].Hits)
	}
	for _, name := range []string{"breakdown.jsonl", "engine_1_rank1.jsonl.zst", "kv_0_rank0.jsonl"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Size() < 1000 {
			t.Errorf("%s is missing or empty: %v", name, err)
		}
	}
}

// With one session at a time nothing depends on timing, so the counts must be equal.
func TestHitsAreThoseOfTheSimulatorOverHTTP(t *testing.T) {
	testenv.Long(t)
	for name, change := range map[string]func(*cluster.Config){
		"an evicting pool": func(c *cluster.Config) { c.Simulator.Engine.Blocks, c.Routing.Policy = 380, "sticky" },
		"disaggregated":    disaggregate,
		"a store":          func(c *cluster.Config) { c.Simulator.StoreBlocks = 1000 },
		"drafts":           func(c *cluster.Config) { c.Simulator.Engine.Speculation = engine.Speculation{Drafts: 3, Accepted: 2.4} },
	} {
		t.Run(name, func(t *testing.T) {
			config := testConfig()
			config.Simulator.MaxModelLen, config.Simulator.Engine.Cost.Scale = 6080, 0.01
			change(&config)
			arrivals, player := smallAgents(t, 8, 20, time.Millisecond), session.Player{Concurrency: 1, Salt: "salt"}
			counts := func(r metrics.Record) string {
				var gaps int64
				for _, bucket := range r.ITLMicros {
					gaps += bucket[1]
				}
				return fmt.Sprint(r.RequestID, r.Status, r.ReplyFed, *r.EffectiveInputLength, *r.CachedTokens, *r.ExpectedCachedTokens, *r.ActualOutputTokens, gaps)
			}
			var got, want []string
			for _, r := range play(t, config, Options{}, player, arrivals) {
				got = append(got, counts(r))
			}
			player.OnRecord = func(r metrics.Record) error { want = append(want, counts(r)); return nil }
			if err := player.RunHTTP(t.Context(), client.Config{Endpoints: []string{serve(t, config)}, Server: "vllm"}, arrivals); err != nil {
				t.Fatal(err)
			}
			if len(want) < 20 || !slices.Equal(got, want) {
				t.Errorf("in virtual time:\n%s\nover HTTP:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
		})
	}
}

func serve(t *testing.T, config cluster.Config) (url string) {
	servers, err := sim.Open(sim.Config{Config: config, Listen: "127.0.0.1:0", Warn: func(err error) { t.Error(err) }})
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if _, err := servers.Serve(t.Context()); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() { <-done })
	return servers.URLs()[0]
}

// BenchmarkTurn is the cost of a turn in the session loop, the router and the engine, by its context.
func BenchmarkTurn(b *testing.B) {
	for _, context := range []int{20_000, 200_000} {
		b.Run(fmt.Sprint(context), func(b *testing.B) {
			config := testConfig()
			config.Workers, config.Routing.Policy, config.Simulator.MaxModelLen = 8, "unified", 1<<20
			config.Simulator.Engine.Blocks, config.Simulator.Engine.MaxBatchedTokens = 1<<17, 8192
			arrivals := agents(b, synth.Options{
				Seed: 1, Sessions: 200, Rate: 0.2, SystemPrompt: context * 3 / 4, FirstMessage: context / 8, Turns: 30, NewTokens: 100, Output: 200,
				Think: 5 * time.Second, MaxContext: 2 * context,
			})
			turns := 0
			for b.Loop() {
				turns += len(play(b, config, Options{}, session.Player{NoHashIDs: true}, arrivals))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(turns), "ns/turn")
		})
	}
}
