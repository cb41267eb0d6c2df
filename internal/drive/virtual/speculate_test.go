package virtual

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/metrics"
)

func TestARecordHasAGapForEachStepAndATPOTForEachToken(t *testing.T) {
	config := testConfig()
	config.Simulator.Engine.Speculation = engine.Speculation{Drafts: 3, Accepted: 2}
	r := play(t, config, Options{}, session.Player{}, oneTurn(t))[0]
	if got, want := fmt.Sprint(*r.ActualOutputTokens, *r.TTFTS, *r.LatencyS, *r.TPOTS, *r.MaxGapS), "5 0.02 0.04 0.005 0.01"; got != want {
		t.Errorf("tokens, TTFT, latency, TPOT and the longest gap are %s, want %s", got, want)
	}
}

func TestDraftsInLockstepGiveTheSameRecordsStepByStep(t *testing.T) {
	config := testConfig()
	config.Routing.Policy, config.Simulator.Ranks, config.Simulator.Lockstep = "llm_d", 3, true
	config.Simulator.Engine.Speculation = engine.Speculation{Drafts: 3, Accepted: 3}
	config.Simulator.Engine.Async, config.Simulator.Engine.Cost.Context = true, time.Millisecond
	arrivals := smallAgents(t, 30, 100, time.Second)
	quick := play(t, config, Options{}, session.Player{}, arrivals)
	if logged := play(t, config, Options{Dir: t.TempDir(), FullLogs: true}, session.Player{}, arrivals); !reflect.DeepEqual(quick, logged) {
		t.Error("jumping over steps has changed the records")
	}
	config.Simulator.Lockstep = false
	total := func(records []metrics.Record) (seconds float64) {
		for _, r := range records {
			seconds += *r.LatencyS
		}
		return seconds
	}
	if together, apart := total(quick), total(play(t, config, Options{}, session.Player{}, arrivals)); together <= apart {
		t.Errorf("requests take %.1f s in lockstep, and %.1f s without", together, apart)
	}
}
