package analysis_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// growing returns the turns of sessions on one worker whose hits are as hit has them.
func growing(hit func(expected int) int) []turn {
	var turns []turn
	random := rand.New(rand.NewPCG(3, 4))
	for session := range 8 {
		expected := 0
		for i := range 6 {
			input := expected + 700 + random.IntN(900)
			turns = append(turns, turn{Session: session, Turn: i, At: float64(10*session + i), Worker: "a", Input: input, Expected: expected, Cached: hit(expected)})
			expected = input + 11
		}
	}
	return turns
}

func TestRoundingToAnyBlockIsNotEviction(t *testing.T) {
	for _, c := range []struct {
		block, stated int
		dropsLast     bool
		source        analysis.BlockSource
	}{
		{block: 16, source: analysis.BlockAssumed},
		{block: 128, source: analysis.BlockByHits},
		{block: 528, source: analysis.BlockByHits},
		{block: 528, stated: 528, source: analysis.BlockByMetrics},
		{block: 128, stated: 16, source: analysis.BlockByHits}, // context parallelism
		{block: 32, stated: 1024, source: analysis.BlockByHits},
		{block: 1, stated: 1, source: analysis.BlockByMetrics},
		{block: 528, stated: 528, dropsLast: true, source: analysis.BlockByMetrics},
	} {
		run := testrun.New(t, 100, testrun.Records(growing(func(expected int) int {
			if c.dropsLast {
				expected = max(0, expected-c.block)
			}
			return expected / c.block * c.block
		})...))
		if c.stated > 0 {
			writeScrapes(t, run, schema.ScrapeRow{Unix: testrun.Start, URL: "a", Figures: schema.Figures{BlockSize: new(float64(c.stated))}})
		}
		a := analyze(t, run, analysis.Inputs{})
		if a.EngineBlock != c.block || a.EngineBlockSource != c.source || a.DropsLastBlock != c.dropsLast || a.Reuse.Lost() != 0 {
			t.Errorf("%+v: a block of %d by %s, and %+v", c, a.EngineBlock, a.EngineBlockSource, a.Reuse.Tokens)
		}
	}
}

func TestHittingOnlyTheSystemPromptIsNoBlock(t *testing.T) {
	a := analyzeTurns(t, growing(func(expected int) int { return min(expected/512, 1) * 512 })...)
	if a.EngineBlock != 16 || a.Reuse.LostEvicted == 0 {
		t.Errorf("a block of %d, and %+v", a.EngineBlock, a.Reuse.Tokens)
	}
}

// lruCluster plays sessions on four workers with LRU caches of so many tokens,
// and sends every other turn to a random one. It also returns how many lost
// tokens were new to their worker, and another really had.
func lruCluster(capacity int) (turns []turn, movable int64) {
	type context struct{ session, length int }
	var caches [4][]context // the oldest first
	var lengths, homes, counts [40]int
	var computed [len(caches)][len(lengths)]int
	random := rand.New(rand.NewPCG(5, 6))
	for i := range 600 {
		session := random.IntN(len(lengths))
		if random.IntN(2) == 0 {
			homes[session] = random.IntN(len(caches))
		}
		var held [len(caches)]int
		for worker, cache := range caches {
			if at := slices.IndexFunc(cache, func(c context) bool { return c.session == session }); at >= 0 {
				held[worker] = cache[at].length
			}
		}
		worker := homes[session]
		movable += int64(max(0, slices.Max(held[:])-computed[worker][session]))
		turns = append(turns, turn{
			Session: session, Turn: counts[session], At: float64(i), Worker: fmt.Sprint("w", worker),
			Input: lengths[session] + 480, Output: 32, Expected: lengths[session], Cached: held[worker],
		})
		counts[session]++
		lengths[session] += 512
		computed[worker][session] = lengths[session]

		cache := slices.DeleteFunc(caches[worker], func(c context) bool { return c.session == session })
		cache = append(cache, context{session, lengths[session]})
		for room, at := capacity, len(cache)-1; at >= 0; at-- {
			cache[at].length = min(cache[at].length, room)
			room -= cache[at].length
		}
		caches[worker] = cache
	}
	return turns, movable
}

func TestATokenIsLostToRoutingOnlyIfAnotherWorkerStillHadIt(t *testing.T) {
	for capacity, advice := range map[int]string{8000: "size of the KV cache", 32_000: "look at the routing first", 1 << 20: "look at the routing"} {
		turns, movable := lruCluster(capacity)
		a := analyzeTurns(t, turns...)
		if miss := a.Reuse.LostMoved - movable; 20*max(miss, -miss) > a.Reuse.Lost() || !strings.Contains(strings.Join(a.Findings, " "), advice) {
			t.Errorf("caches of %d tokens: another worker had %d, but got %+v and %q", capacity, movable, a.Reuse.Tokens, a.Findings)
		}
	}
}

func TestEvictionBesideIdleWorkersIsTheRoutingsFault(t *testing.T) {
	for perSecond, advice := range map[float64]string{0: "1 of the 2 workers got no request: look at the routing", 1000: "size of the KV cache"} {
		run := testrun.New(t, 100, testrun.Records(growing(func(expected int) int { return min(expected, 16) })...))
		reading := func(url string, perSecond float64) []schema.ScrapeRow {
			return everySecond(url, 100, func(second float64, row *schema.ScrapeRow) { row.Queries = new(perSecond * second) })
		}
		writeScrapes(t, run, slices.Concat(reading("a", 1000), reading("b", perSecond))...)
		if findings := analyze(t, run, analysis.Inputs{}).Findings; !strings.Contains(strings.Join(findings, " "), advice) {
			t.Errorf("got %q, want %q", findings, advice)
		}
	}
}

func TestADroppedCountIsNoLoss(t *testing.T) {
	records := testrun.Records(growing(func(expected int) int { return expected / 16 * 16 })...)
	for i := 1; i < len(records); i += 2 {
		records[i].CachedTokens = nil
	}
	if a := analyze(t, testrun.New(t, 100, records), analysis.Inputs{}); a.Reuse.Lost() != 0 {
		t.Errorf("got %+v", a.Reuse.Tokens)
	}
}

func TestAnImpossibleCountIsNoLoss(t *testing.T) {
	records := testrun.Records(growing(func(expected int) int { return expected / 16 * 16 })...)
	for i := range records {
		if *records[i].CachedTokens == 0 {
			records[i].CachedTokens = nil
		} else if i%2 == 1 {
			records[i].CachedTokens, records[i].UsageFault = nil, metrics.UsageCachedAbovePrompt
		}
	}
	if a := analyze(t, testrun.New(t, 100, records), analysis.Inputs{}); a.Reuse.Lost() != 0 {
		t.Errorf("got %+v", a.Reuse.Tokens)
	}
}

func TestACacheThatCannotHitIsNotCalledTooSmall(t *testing.T) {
	for block, want := range map[int]string{528: "only whole blocks of 528 tokens", 1 << 20: "no request had a hit"} {
		a := analyzeTurns(t, growing(func(expected int) int { return expected / block * block })...)
		if findings := strings.Join(a.Findings, " "); a.Reuse.LostEvicted != 0 || !strings.Contains(findings, want) {
			t.Errorf("blocks of %d: %+v, and %s", block, a.Reuse.Tokens, findings)
		}
	}
}

func TestNoHitsAreEvictionInAPoolThatHoldsNoContext(t *testing.T) {
	for pool, evicts := range map[float64]bool{500: true, 1e6: false} {
		run := testrun.New(t, 100, testrun.Records(growing(func(int) int { return 0 })...))
		writeScrapes(t, run, schema.ScrapeRow{Unix: testrun.Start, URL: "a", Figures: schema.Figures{PoolTokens: &pool}})
		if a := analyze(t, run, analysis.Inputs{}); (a.Reuse.LostEvicted > 0) != evicts {
			t.Errorf("a pool of %v tokens: %+v", pool, a.Reuse.Tokens)
		}
	}
}
