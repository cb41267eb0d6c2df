package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func speculating(drafts int, accepted float64) Config {
	config := testConfig()
	config.Speculation = Speculation{drafts, accepted}
	return config
}

// wantYields compares steps in which "a4→7" is a work of 4 tokens, after which the reply has 7.
func (d *driver) wantYields(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for step := d.Schedule(d.now); len(step.Work) > 0; step = d.Schedule(d.now) {
		d.now = step.End()
		d.Complete()
		var parts []string
		for _, w := range step.Work {
			parts = append(parts, fmt.Sprint(w.Request.ID, w.Tokens, "→", w.Request.Generated))
		}
		got = append(got, strings.Join(parts, " "))
	}
	if !slices.Equal(got, want) {
		t.Errorf("steps are %q, want %q", got, want)
	}
}

func TestDraftsTakeBudgetAndTheReplyEndsAtItsLength(t *testing.T) {
	d := newDriver(speculating(3, 3), nil)
	d.add("a", tokens(1, 40), 9)
	d.add("b", tokens(2, 200), 2)
	d.wantYields(t, "a40→1 b60→0", "a4→4 b96→0", "a4→7 b44→1", "a4→9 b4→2")
	if want := (DraftTotals{Checks: 4, Drafts: 12, AcceptedDrafts: 8}); d.totals.DraftTotals != want {
		t.Errorf("the totals are %+v, want %+v", d.totals.DraftTotals, want)
	}
}

func TestOnlyDraftsWithinTheBudgetAreAccepted(t *testing.T) {
	config := speculating(3, 4)
	config.MaxBatchedTokens = 6
	d := newDriver(config, nil)
	d.add("a", tokens(1, 3), 5)
	d.add("b", tokens(2, 3), 7)
	d.wantYields(t, "a3→1 b3→1", "a4→5 b2→3", "b4→7")
}

func TestNothingIsDraftedForTheFirstTokenAfterATransfer(t *testing.T) {
	d := newDriver(speculating(3, 4), nil)
	d.add("a", tokens(1, 40), 5).Role = Import
	d.advance() // the transfer
	d.wantYields(t, "a4→1", "a4→5")
}

func TestAsyncSchedulingRunsAStepBeyondAReplyThatDraftsEnded(t *testing.T) {
	config := speculating(3, 3)
	config.Async = true
	for reply, want := range map[int][]string{4: {"a8→1", "a4→4", "a4→4"}, 5: {"a8→1", "a4→4", "a4→5"}} {
		d := newDriver(config, nil)
		d.add("a", tokens(1, 8), reply)
		d.wantYields(t, want...)
	}
}

func TestDraftsAndTheLookaheadTakeBlocks(t *testing.T) {
	// The prefill needs 10 + 3. A decode needs 4 + 3 more than its context, which grows by 2,
	// and under async scheduling also the 2 drafts that the step before has rejected.
	for async, want := range map[bool][]int{false: {13, 17, 19, 21}, true: {13, 17, 21, 23}} {
		config := speculating(3, 2)
		config.HashUnit, config.Async = 1, async
		if got := newDriver(config, nil).blocksByStep(tokens(1, 10), 6); !slices.Equal(got, want) {
			t.Errorf("async %v: it holds %v blocks, want %v", async, got, want)
		}
	}
}

func TestARequestThatFillsThePoolIsNotPreemptedForItsDrafts(t *testing.T) {
	d := newDriver(speculating(9, 2), nil)
	if r := d.serve(Colocated, tokens(1, d.config.PoolTokens()-30), 30); !r.Finished() || d.totals.Preemptions > 0 {
		t.Errorf("it got %d tokens, with %d preemptions", r.Generated, d.totals.Preemptions)
	}
}

func TestAcceptedDraftsAreCached(t *testing.T) {
	config := speculating(9, 10)
	d := newDriver(config, nil)
	first := d.serve(Colocated, tokens(1, 10), 11)
	next := tokens(1, 10)
	for prefix := first.Prefix; len(next) < 21; {
		next = append(next, prefix.Generate())
	}
	if cached := d.serve(Colocated, next, 1).Cached; cached != 16 {
		t.Errorf("the next turn hits %d tokens, want 16", cached)
	}
}

func TestEveryStepOfAReplyYieldsTheMeanAcceptanceLength(t *testing.T) {
	const replies, steps = 200, 6
	for _, accepted := range []float64{1, 1.05, 1.5, 2.37, 3.9, 4} {
		d := newDriver(speculating(3, accepted), nil)
		var yields [steps]float64
		for range replies {
			r := d.add("r", tokens(1, 5), 100)
			d.advance()
			for i := range steps {
				before := r.Generated
				d.advance()
				yields[i] += float64(r.Generated-before) / replies
			}
			d.Remove(r)
		}
		if slices.Min(yields[:]) < accepted-0.02 || slices.Max(yields[:]) > accepted+0.02 {
			t.Errorf("the first steps yield %.3f on average, want %v", yields, accepted)
		}
	}
}

func TestStepsWithDraftsAreJoinedUntilAReplyEnds(t *testing.T) {
	d := newDriver(speculating(3, 2.5), nil)
	r := d.add("a", tokens(1, 10), 101)
	d.advance()
	step := d.Schedule(d.now)
	d.Stretch()
	if d.Complete(); len(step.Ends) != 40 || !r.Finished() {
		t.Errorf("%d joined steps gave %d tokens, want 40 steps for the whole reply", len(step.Ends), r.Generated)
	}
}

func TestAPrefillWaitsOutAStepBeyondAReplyThatLeavesItNoBlock(t *testing.T) {
	config := speculating(3, 3)
	config.Async, config.Hybrid, config.MaxBatchedTokens = true, true, 16
	d := newDriver(config, nil)
	d.add("a", tokens(1, 8), 4)
	d.add("b", tokens(2, 40), 1)
	d.wantSteps(t, "a8", "a", "a", "b16", "b16", "b8")
}
