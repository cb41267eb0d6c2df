package vllm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
)

// withLongReplies adds requests that outgrow the pool together.
func (trial cacheTrial) withLongReplies() cacheTrial {
	random := rand.New(rand.NewPCG(1, 0))
	for i := range 40 {
		s := conversation{trial: &trial}
		s.turn(5*i, 1+random.IntN(1000), 1+random.IntN(800))
	}
	return trial
}

// speculationChecks have vLLM's worker accept, in each step of each request, as many drafts as the simulator did.
func speculationChecks() (checks []cacheCheck) {
	full := cacheTrial{BlockSize: 16, Budget: 2048}
	for _, async := range []bool{false, true} {
		for _, c := range []struct {
			name       string
			trial      cacheTrial
			poolTokens int
		}{
			{"agents", full.withAgents(0), 600_000},
			{"agents with states", cacheLayouts[0].withAgents(1), 600_000},
			{"agents with a window", cacheLayouts[1].withAgents(2), 600_000},
			{"preemptions", full.withLongReplies(), 8000},
		} {
			trial := c.trial
			trial.Blocks, trial.Async, trial.Drafts, trial.Accepted = c.poolTokens/trial.BlockSize, async, 3, 2.4
			for i, yields := range trial.simulate().Yields {
				trial.Requests[i].Yields = yields
			}
			checks = append(checks, cacheCheck{fmt.Sprintf("drafts/%s, async %t", c.name, async), trial, judgeDrafts})
		}
	}
	return checks
}

// judgeDrafts lets a few prefills differ by a block, since vLLM hashes the token after each block too.
func judgeDrafts(t *testing.T, ours, theirs cacheOutcome) {
	same := 0
	for i, a := range ours.Steps[:min(len(ours.Steps), len(theirs.Steps))] {
		if b := theirs.Steps[i]; a.Tokens == b.Tokens && a.Prefill == b.Prefill && a.Preempted == b.Preempted {
			same++
		}
	}
	our, their := ours.total(), theirs.total()
	t.Logf("of %d steps and vLLM's %d, %d are the same; in all %+v, and in vLLM %+v", len(ours.Steps), len(theirs.Steps), same, our, their)
	if 100*same < 99*max(len(ours.Steps), len(theirs.Steps)) || math.Abs(float64(our.Held)/float64(their.Held)-1) > 0.01 {
		t.Error("want the same tokens, phases and preemptions in 99% of the steps, and the blocks held within 1%")
	}
}
