package vllm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/metrics"
)

func TestRealTwoRanks(t *testing.T) {
	realtest.Isolated(t)
	e := launchEngine(t, t.TempDir(), 0, Options{Flags: strings.Fields("--data-parallel-size 2 --api-server-count 1")})
	Await(t, e.Server)
	t.Run("the proxy keeps sessions on their rank", e.testStickyRanks)
	t.Run("what vLLM's own balancer loses is not eviction", e.testBalancedRanks)
	if got := realtest.ShadowTokens(t, e.URL); got != 2<<20 {
		t.Errorf("the proxy takes the two pools to hold %v tokens", got)
	}
}

func (e engine) testStickyRanks(t *testing.T) {
	counted := func(rank int) tokens { return e.counted(t, fmt.Sprint("engine=", rank)) }
	before := []tokens{counted(0), counted(1)}
	run := realtest.Load(t, replaySessions(t, 8, 3)+"--policy sticky --worker "+e.URL+" --scrape "+e.URL)
	run.Succeeded(t, 24)
	if run.Moves() > 0 {
		t.Errorf("%d turns moved", run.Moves())
	}
	for rank := range 2 {
		var routed []metrics.Record
		for _, record := range run.Records {
			if record.RoutedRank != nil && *record.RoutedRank == rank {
				routed = append(routed, record)
			}
		}
		if gained := counted(rank).minus(before[rank]); gained != recorded(routed...) || len(routed) == 0 {
			t.Errorf("rank %d counted %+v, and its records have %+v", rank, gained, recorded(routed...))
		}
		checkHistories(t, e.steps(t, rank), routed...)
		e.idlePool(t, rank, run)
	}
	checkJoined(t, run, e.logs)
	if workers := analyze(t, run, "--engine-logs "+e.logs).Workers; len(workers) != 2 {
		t.Errorf("the report has %d workers", len(workers))
	}

	realtest.Load(t, replayShape(t, 8, 2, 6000, 2)+"--policy round_robin --worker "+e.URL).Succeeded(t, 8)
	for rank := range 2 {
		checkPrefillTimes(t, e.steps(t, rank))
	}
}

func (e engine) testBalancedRanks(t *testing.T) {
	run := realtest.Load(t, replaySessions(t, 12, 5)+"--endpoint "+e.URL+" --scrape "+e.URL)
	run.Succeeded(t, 60)
	if run.Moves() == 0 {
		t.Fatal("no turn changed its rank")
	}
	if reuse := analyze(t, run, "").Reuse; reuse.LostEvicted > 0 || reuse.LostMoved+reuse.LostUnattributed == 0 {
		t.Errorf("from the scrapes: %+v", reuse.Tokens)
	}
	// The step logs tell the rank of each request.
	if reuse := analyze(t, run, "--engine-logs "+e.logs).Reuse; reuse.LostEvicted+reuse.LostUnattributed > 0 || reuse.LostMoved == 0 {
		t.Errorf("from the step logs: %+v", reuse.Tokens)
	}
}
