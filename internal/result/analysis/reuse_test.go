package analysis_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// TestReuse classifies the last turn of each case. Those before it are warmup,
// and so is a stranger on each of the workers a and b.
func TestReuse(t *testing.T) {
	type tokens = analysis.Tokens
	const pass = 1 << 20 // sessions in the trace
	for name, c := range map[string]struct {
		turns []turn
		want  tokens
	}{
		"own and shared": {
			[]turn{{Worker: "a", Input: 1500, Expected: 1000, Cached: 1000, Shared: 300}},
			tokens{CachedShared: 300, CachedOwn: 700, New: 500}},
		"more than expected": {
			[]turn{{Worker: "a", Expected: 100, Cached: 300, Shared: 300}},
			tokens{CachedShared: 300, New: 700}},
		"rounding": {
			[]turn{{Worker: "a"}, {Worker: "a", Input: 1500, Expected: 1011, Cached: 1008}},
			tokens{CachedOwn: 1008, LostRounding: 3, New: 489}},
		"the last token ends a block": {
			[]turn{{Worker: "a", Output: 24}, {Worker: "a", Input: 1500, Expected: 1024, Cached: 1008}},
			tokens{CachedOwn: 1008, LostRounding: 16, New: 476}},
		"evicted": {
			[]turn{{Worker: "a"}, {Worker: "a", Input: 1500, Expected: 1011, Cached: 160}},
			tokens{CachedOwn: 160, LostEvicted: 851, New: 489}},
		"moved": {
			[]turn{{Worker: "a"}, {Worker: "b", Input: 1500, Expected: 1011}},
			tokens{LostMoved: 1011, New: 489}},
		"moved back to an intact copy": {
			[]turn{{Worker: "a"}, {Worker: "b", Input: 1500, Expected: 1011}, {Worker: "a", Input: 2000, Expected: 1511, Cached: 1008}},
			tokens{CachedOwn: 1008, LostMoved: 503, New: 489}},
		"moved back to an evicted copy": {
			[]turn{{Worker: "a"}, {Worker: "b", Input: 1500, Expected: 1011}, {Worker: "a", Input: 2000, Expected: 1511}},
			tokens{LostEvicted: 1011, LostMoved: 500, New: 489}},
		"a compaction outdates a copy": {
			[]turn{{Worker: "a"}, {Worker: "b", Input: 500}, {Worker: "a", Input: 900, Expected: 511}},
			tokens{LostMoved: 511, New: 389}},
		"no worker known": {
			[]turn{{}, {Input: 1500, Expected: 1011}},
			tokens{LostUnattributed: 1011, New: 489}},
		"a shared prefix, partly here": {
			[]turn{
				{Session: 1, Worker: "a", Shared: 300, HashIDs: "[1,2,3,4]"},
				{Session: 2, Worker: "b", Shared: 100, HashIDs: "[1, 9]"},
				{Session: 3, Worker: "b", Shared: 300, Expected: 300, HashIDs: "[1,2,3,5]"}},
			tokens{LostEvicted: 100, LostMoved: 200, New: 700}},
		"an earlier pass is another prompt": {
			[]turn{
				{Session: 4, Worker: "a"},
				{Session: 1, Worker: "b", Shared: 200, HashIDs: "[1,2]"},
				{Session: pass + 1, Worker: "a", Shared: 200, HashIDs: "[1,2]"},
				{Session: pass + 2, Worker: "b", Shared: 200, Expected: 200, HashIDs: "[1,2]"}},
			tokens{LostMoved: 200, New: 800}},
		"the system prompt is the same in every pass": {
			[]turn{
				{Session: 1, Worker: "b", Shared: 200, SystemPrompt: 200, HashIDs: "[1,2]"},
				{Session: pass + 1, Worker: "a", Shared: 200, SystemPrompt: 200, HashIDs: "[1,2]"},
				{Session: pass + 2, Worker: "b", Shared: 200, SystemPrompt: 200, Expected: 200, HashIDs: "[1,2]"}},
			tokens{LostEvicted: 200, New: 800}},
		"a prefix from nowhere": {
			[]turn{{Worker: "a", Expected: 400}},
			tokens{LostUnattributed: 400, New: 600}},
	} {
		t.Run(name, func(t *testing.T) {
			turns := append([]turn{{Session: 100, Worker: "a"}, {Session: 101, Worker: "b"}}, c.turns...)
			for i := range turns {
				turns[i].At, turns[i].Turn = float64(i), i
			}
			records := testrun.Records(turns...)
			for i := range len(records) - 1 {
				records[i].Window = metrics.Warmup
			}
			if got := analyze(t, testrun.New(t, 100, records), analysis.Inputs{}).Reuse.Tokens; got != c.want {
				t.Errorf("got  %+v\nwant %+v", got, c.want)
			}
		})
	}
}

func TestEngineBlockWidensRounding(t *testing.T) {
	run := testrun.New(t, 10, testrun.Records(turn{Worker: "a", Expected: 700, Cached: 512}))
	if got := analyze(t, run, analysis.Inputs{EngineBlock: 256}).Reuse; got.LostRounding != 188 {
		t.Errorf("with blocks of 256: %+v", got.Tokens)
	}
	if got := analyze(t, run, analysis.Inputs{}).Reuse; got.LostEvicted != 188 {
		t.Errorf("with blocks of 16: %+v", got.Tokens)
	}
}

func TestPrimingIsHistory(t *testing.T) {
	run := testrun.New(t, 10, testrun.Records(
		turn{Session: 0, Turn: 1, Worker: "a", At: 1, Input: 1500, Expected: 1000},
		turn{Session: 1, Turn: 1, Worker: "a", At: 2, Input: 1500, Expected: 700},
	))
	testrun.Write(t, run.Path(folder.PrimingFile), slices.Values(testrun.Records(
		turn{Session: 0, Worker: "a", At: -5, Output: 1}, turn{Session: 1, Worker: "b", At: -4, Input: 700, Output: 1},
	)))
	if got := analyze(t, run, analysis.Inputs{}).Reuse; got.LostEvicted != 1000 || got.LostMoved != 700 {
		t.Errorf("got %+v", got.Tokens)
	}
}

func TestLossByIdleTime(t *testing.T) {
	// Each turn takes 0.1 s, so the gaps are 0.4 s and 49.4 s.
	bands := analyzeTurns(t,
		turn{Turn: 0, Worker: "a"},
		turn{Turn: 1, Worker: "a", At: 0.5, Input: 2000, Expected: 1011, Cached: 1008},
		turn{Turn: 2, Worker: "a", At: 50, Input: 3000, Expected: 2000, Cached: 500},
	).Reuse.ByIdleTime
	wantNear(t, "loss under 1 s", bands[0].LostRatio, 0)
	wantNear(t, "loss from 30 to 100 s", bands[4].LostRatio, 0.75)
	if bands[0].Requests != 1 || bands[1].LostRatio != nil || bands[4].FromS != 30 || *bands[4].ToS != 100 {
		t.Errorf("got %+v", bands)
	}
}

func TestEveryTokenIsInOneClass(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		// The first is new and uncached, so that the usage is believed.
		turns := slices.Repeat([]turn{{Session: 9, Input: 1000}}, 3)
		total := int64(3000)
		for i := range rapid.IntRange(1, 15).Draw(rt, "turns") {
			count := func(name string) int { return rapid.IntRange(0, 600).Draw(rt, name) }
			next := turn{
				Session: rapid.IntRange(0, 2).Draw(rt, "session"), Turn: i, At: float64(i),
				Worker: rapid.SampledFrom([]string{"", "a", "b"}).Draw(rt, "worker"), HashIDs: fmt.Sprintf("[%d,%d]", count("id")%2, count("id")%2),
				Input: 1 + count("input"), Cached: count("cached"), Expected: count("expected"), Shared: count("shared"),
			}
			next.Cached = min(next.Cached, next.Input)
			turns, total = append(turns, next), total+int64(next.Input)
		}
		u := analyzeTurns(t, turns...).Reuse
		if u.Total() != total || min(u.CachedOwn, u.CachedShared, u.LostMoved, u.LostEvicted, u.LostRounding, u.LostUnattributed, u.New) < 0 {
			rt.Fatalf("%d tokens went into %+v", total, u.Tokens)
		}
	})
}

func TestIdleTimeCountsFromThePreviousFinish(t *testing.T) {
	bands := analyzeTurns(t, turn{Turn: 0, TTFT: 20}, turn{Turn: 1, At: 20.5, Input: 2000, Expected: 1000}).Reuse.ByIdleTime
	if bands[0].Requests != 1 {
		t.Errorf("got %+v", bands)
	}
}

func TestAFailedTurnLeavesNothingInTheCache(t *testing.T) {
	records := testrun.Records(
		turn{Session: 1, Worker: "b"}, turn{Turn: 0, Worker: "a"},
		turn{Turn: 1, Worker: "b", At: 1, Input: 1500, Expected: 1011},
		turn{Turn: 2, Worker: "b", At: 2, Input: 2000, Expected: 1011})
	testrun.Fail(&records[2], "boom")
	if got := analyze(t, testrun.New(t, 10, records), analysis.Inputs{}).Reuse; got.LostMoved != 1011 {
		t.Errorf("got %+v", got.Tokens)
	}
}
