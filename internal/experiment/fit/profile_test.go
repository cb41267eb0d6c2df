package fit

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// stepsOfTen says that every step takes 10 ms, which leaves nothing to fit.
func stepsOfTen(flags ...string) *setup.Setup {
	given := onlyStepTime(append(flags, "step-time", "enable-prefix-caching")...)
	given.Cluster.Simulator.Engine.Cost.Step = 10 * time.Millisecond
	return given
}

// independent returns a request of 100 tokens that neither waits for another nor shares its prefix.
func independent(arrival time.Duration, output int) Request {
	return Request{Arrival: arrival, After: -1, Base: -1, Prompt: 100, Output: output}
}

// heldOut returns a measurement that holds out some observations. Its first request is fitted, and takes steps of 10 ms.
func heldOut(requests []Request, observations ...Observation) *Measurement {
	for i := range observations {
		observations[i].HeldOut = true
	}
	return &Measurement{Loads: []*Load{{Requests: requests, Observations: append(observations, Observation{TTFT: 0.010, TPOT: 0.010})}}}
}

func TestCostsAreRecoveredFromAWorkersOwnTimes(t *testing.T) {
	// In ms: for each step, token, token of context, and pair of a token and one before it.
	const step, token, context, attention = 8.0, 0.04, 0.1 / 1000, 0.002 / 1000
	var rows []string
	for _, prompt := range []float64{100, 1000, 8000, 20_000, 60_000, 4000} {
		ttft := step + prompt*(token+context) + prompt*prompt/2*attention
		tpot := step + token + (prompt+1)*context + (prompt+0.5)*attention
		rows = append(rows, fmt.Sprintf("%v,2,1,%.5f,%.5f", prompt, ttft, tpot))
	}
	given := known("max-num-batched-tokens")
	given.Cluster.Simulator.Engine.MaxBatchedTokens = 65_536
	result := fitTo(t, tableOf(t, rows...), given)
	expectCost(t, result, "step-time", 8*time.Millisecond, 0.03)
	expectCost(t, result, "token-time", 40*time.Microsecond, 0.03)
	expectCost(t, result, "context-time", 100*time.Microsecond, 0.03)
	expectCost(t, result, "attention-time", 2*time.Microsecond, 0.03)
	if result.Measured.MaxPrompt != 60_000 || result.Measured.MaxRunning != 1 {
		t.Errorf("the measured range is %+v, want prompts of 60,000 and one at a time", result.Measured)
	}
}

func TestATablesSlotsEachSendOneRequestAfterAnother(t *testing.T) {
	// The worker serves one request at a time, in 50 ms. With c slots the first requests have
	// TTFTs of 10, 60, 110... and all later ones of 10 + 50(c-1). These are the means of ten rounds.
	given := stepsOfTen("max-num-seqs")
	given.Cluster.Simulator.Engine.MaxSeqs = 1
	expectErrors(t, fitTo(t, tableOf(t, "100,5,2,57.5,10", "100,5,3,105,10", "100,5,4,152.5,10"), given), 0, 0)
}

func TestThePoolIsWrittenInBlocksAndBoundsTheContext(t *testing.T) {
	m, given := heldOut([]Request{independent(0, 5)}, Observation{TTFT: 0.010}), stepsOfTen()
	m.BlockTokens, m.PoolTokens, m.MaxContext, given.Cluster.Simulator.Engine.ContextParallel = 128, 6400, 10_000, 4
	settings := fitTo(t, m, given).Worker.ProfileSettings()
	for flag, want := range map[string]string{"block-size": "32", "num-gpu-blocks-override": "50", "max-model-len": "6400"} {
		if settings[flag] != want {
			t.Errorf("--%s is %q, want %s", flag, settings[flag], want)
		}
	}

	m.BlockTokens, m.PoolTokens = 8, 104
	if _, err := Fit(t.Context(), m, stepsOfTen()); err == nil || !strings.Contains(err.Error(), "105 tokens") {
		t.Errorf("a prompt of 100 and a reply of 5 in a pool of 104 give %v", err)
	}
}

func TestARequestIsTakenToWaitForHalfOfADecodeStep(t *testing.T) {
	for _, arrival := range []time.Duration{51, 55, 59} {
		m := heldOut([]Request{independent(0, 20), independent(arrival*time.Millisecond, 5)}, Observation{First: 1, Last: 1, TTFT: 0.015, TPOT: 0.010})
		expectErrors(t, fitTo(t, m, stepsOfTen("max-num-seqs")), 0, 0)
	}
}

func TestATurnWaitsForItsArrivalAndForTheTurnBefore(t *testing.T) {
	// The first request runs until 50 ms, and another from 105 ms to 305 ms.
	for arrival, want := range map[time.Duration]int{15: 1, 155: 2, 400: 1} {
		next := independent(arrival*time.Millisecond, 5)
		next.After = 0
		m := heldOut([]Request{independent(0, 5), next, independent(105*time.Millisecond, 20)}, Observation{First: 1, Last: 1, TPOT: 0.010})
		if got := fitTo(t, m, stepsOfTen("max-num-seqs")).Measured.MaxRunning; got != want {
			t.Errorf("with a turn due at %d ms, %d requests run at once, want %d", arrival, got, want)
		}
	}
}

func TestAnUnknownLatencyAddsNoError(t *testing.T) {
	m := heldOut([]Request{independent(0, 5), independent(time.Second, 5), independent(2*time.Second, 5)},
		Observation{First: 1, Last: 1, TTFT: 0.010}, Observation{First: 2, Last: 2, TPOT: 0.010})
	expectErrors(t, fitTo(t, m, stepsOfTen()), 0, 0)
}

func TestTheLongestGapShowsTheTokenBudget(t *testing.T) {
	// At 0.01 ms a token, a full step of 2,048 tokens stalls the first request for 30.48 ms.
	long := independent(55*time.Millisecond, 1)
	long.Prompt = 10_000
	m := &Measurement{Loads: []*Load{{
		Requests:     []Request{independent(0, 50), long},
		Observations: []Observation{{LongestGap: 0.03048}, {TTFT: 0.011, HeldOut: true}},
	}}}
	given := stepsOfTen("max-num-seqs")
	given.Cluster.Simulator.Engine.Cost.Token = 10 * time.Microsecond
	given.Unset("max-num-batched-tokens")
	if got := fitTo(t, m, given).Worker.ProfileSettings()["max-num-batched-tokens"]; got != "2048" {
		t.Errorf("--max-num-batched-tokens is %s, want 2048", got)
	}
}

func TestAGivenFlagGoesIntoTheProfileUnchanged(t *testing.T) {
	given := stepsOfTen()
	// The context limit is beyond the default pool, which is not the worker's.
	if err := errors.Join(given.Set("step-time", "12345us"), given.Set("max-model-len", "1000000"), given.Resolve(func(string) string { return "" })); err != nil {
		t.Fatal(err)
	}
	m := heldOut([]Request{independent(0, 5)}, Observation{TTFT: 0.5})
	m.MaxContext, m.PoolTokens = 4096, 8192
	if got := fitTo(t, m, given).Worker.ProfileSettings(); got["step-time"] != "12.345ms" || got["max-model-len"] != "1000000" {
		t.Errorf("the profile has %v, want the given 12.345ms and 1000000", got)
	}
}

func TestWhereTakesAlternativesForAColumnAndAllColumns(t *testing.T) {
	path := testenv.Lines(t, "tp,isl,osl,concurrency,ttft_ms,tpot_ms",
		"1,100,5,1,10,10", "1,100,5,2,10,10", "1,100,5,4,20,12.5", "1,100,5,8,99,99", "2,100,5,4,99,99")
	m, err := FromTable(path, []string{"concurrency=1", "tp=1", "concurrency=2", "concurrency=4.0"})
	if err != nil {
		t.Fatal(err)
	}
	expectErrors(t, fitTo(t, m, onlyStepTime()), 0.5, 0.2)
}
