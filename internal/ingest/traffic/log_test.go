package traffic_test

import (
	"testing"

	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/wire"
)

func TestCachedTokensAreAddedOnlyToALengthThatLeavesThemOut(t *testing.T) {
	log := newLog()
	fullHit, leftOut := log.call("a", 1000, 1000), log.call("b", 20, 1000)
	// A cached count from another row of the request says nothing of how this row counts.
	merged := log.call("c", 990, wire.Unreported)
	merged.Merge(log.call("c", 1000, 1000))
	log.finish()
	if fullHit.Input != 1000 || leftOut.Input != 1020 || merged.Input != 990 {
		t.Errorf("the prompts have %d, %d and %d tokens, want 1000, 1020 and 990", fullHit.Input, leftOut.Input, merged.Input)
	}
}

func TestAReplysTextMendsOnlyAMissingOrPartialCount(t *testing.T) {
	for _, c := range []struct {
		output  int
		partial bool
		want    int
	}{{wire.Unreported, false, 100}, {3, true, 100}, {150, true, 150}, {3, false, 3}} {
		log := newLog()
		call := log.call("a", 1000, 0)
		call.Output, call.PartialOutput, call.OutputBytes = c.output, c.partial, 400
		if log.finish(); call.Output != c.want {
			t.Errorf("a reply of 400 bytes with %+v has %d tokens", c, call.Output)
		}
	}
}

func TestAMissingCachedCountIsZeroUnlessTheServerSendsZeros(t *testing.T) {
	for first, want := range map[int]float64{wire.Unreported: 1000.0 / 8000, 0: 1000.0 / 4000} {
		log := newLog()
		log.call("a", 1000, first)
		log.call("a", 3000, 1000)
		log.call("b", 4000, wire.Unreported)
		if log.finish(); *log.builder.Trace.ProviderHitRatio != want {
			t.Errorf("with a first count of %d the provider's hit ratio is %v, want %v", first, *log.builder.Trace.ProviderHitRatio, want)
		}
	}
}

func TestOfAGatewaysRowsWithEqualTimesTheShorterCameFirst(t *testing.T) {
	log := newLog()
	longer, shorter := log.call("a", 2000, 1000), log.call("a", 1000, 0)
	longer.LooseSession, shorter.LooseSession, shorter.Start = true, true, longer.Start
	if log.finish(); shorter.Number != 1 || longer.Number != 2 {
		t.Errorf("the shorter is request %d and the longer %d", shorter.Number, longer.Number)
	}
}

func TestASubagentRunsAsItWasLaunched(t *testing.T) {
	for _, async := range []bool{false, true} {
		log := newLog()
		parent, child := log.call("main", 1000, 0), log.call("child", 1000, 0)
		log.Launched(name("child"), traffic.Launch{Parent: name("main"), Async: async})
		if log.finish(); child.Subagent == nil || child.Subagent.Parent != parent.Row.Session || child.Subagent.Async != async {
			t.Errorf("a subagent of %s, launched with async %v, is %+v", parent.Row.Session, async, child.Subagent)
		}
	}
}
