package worker

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/schema"
)

// testConfig has steps of a second.
func testConfig() engine.Config {
	config := engine.DefaultConfig()
	config.MaxBatchedTokens, config.Blocks, config.Cost = 512, 256, engine.Cost{Step: time.Second, Scale: 1}
	return config
}

// A testJob notes what its worker tells it.
type testJob struct {
	Job
	tokens []time.Duration
	err    error
}

// add queues a job, whose prompt shares its tokens with all others of that name.
func add(w *Worker, now time.Duration, name string, prompt, reply int) *testJob {
	j := new(testJob)
	j.Request = engine.NewSpanRequest(name, engine.Content{}.Append(uint64(name[0]), prompt), 0, reply)
	j.OnTokens = func(times []time.Duration) { j.tokens = append(j.tokens, times...) }
	j.OnFailure = func(err error) { j.err = err }
	w.Add(&j.Job, now)
	return j
}

func runUntil(w *Worker, end time.Duration) {
	for w.Due() < end {
		w.Complete()
		w.Schedule()
	}
}

func TestCountersTimeEachPhaseOfARequest(t *testing.T) {
	for _, stretch := range []bool{false, true} {
		config := testConfig()
		config.MaxSeqs, config.Cost.Request = 1, time.Second
		w := New(engine.New(config, nil))
		var sums [LatencyCount]float64
		w.Stretch, w.OnLatency = stretch, func(kind Latency, seconds float64) { sums[kind] += seconds }
		add(w, 0, "a", 600, 3) // two steps of prefill, and two of decode
		add(w, 0, "a", 600, 1)
		runUntil(w, engine.Never)
		if want := [...]float64{TTFT: 3 + 6, InterToken: 2, Queue: 0 + 4, Prefill: 2 + 1, Decode: 2, EndToEnd: 5 + 6}; sums != want {
			t.Errorf("stretch %v: the latencies add up to %v, want %v", stretch, sums, want)
		}
		c := w.Counters()
		got := [...]int64{c.PromptTokens, c.CachedTokens, c.GeneratedTokens, c.Finished}
		if want := [...]int64{1200, 592, 4, 2}; got != want || c.Latencies[TTFT] != (schema.Timing{Sum: 9, Count: 2}) || len(w.jobs) > 0 {
			t.Errorf("stretch %v: the counters are %+v with %d jobs left, want %v", stretch, c, len(w.jobs), want)
		}
	}
}

func TestOnlyAnUnfinishedJobCountsAsAborted(t *testing.T) {
	w := New(engine.New(testConfig(), nil))
	finished, exported, cut := add(w, 0, "a", 10, 1), add(w, 0, "b", 10, 1), add(w, 0, "c", 10, 100)
	exported.Role = engine.Export
	runUntil(w, 5*time.Second)
	var removed []bool
	for _, j := range []*testJob{finished, exported, cut, cut} {
		removed = append(removed, w.Remove(&j.Job, 5*time.Second))
	}
	if c := w.Counters(); !slices.Equal(removed, []bool{false, true, true, false}) || c.Aborted != 1 || c.FreeBlocks != c.Blocks {
		t.Errorf("removed %v, with counters %+v", removed, c)
	}
}

func TestPreemptionReachesTheStepLog(t *testing.T) {
	config := testConfig()
	config.Blocks = 4
	w := New(engine.New(config, nil))
	var rows []schema.Step
	w.OnStep = func(row schema.Step) { rows = append(rows, row) }
	add(w, 0, "old", 32, 2)
	add(w, 0, "young", 32, 2)
	runUntil(w, engine.Never)
	preempting, resuming := rows[1], rows[2]
	if preempting.Preempted != 1 || preempting.PreemptedIDs[0] != "young" || preempting.Waiting != 1 || preempting.RunningTotal != 1 {
		t.Errorf("the second step is %+v, want the young request preempted", preempting)
	}
	if want := (schema.Scheduled{ID: "young", Tokens: 17, Phase: "prefill", Resumed: true}); resuming.Resumed != 1 || resuming.Requests[0] != want {
		t.Errorf("the third step is %+v, want %+v", resuming, want)
	}
}

func TestAFailureEndsEveryJobAndEmptiesTheCache(t *testing.T) {
	for _, stretch := range []bool{false, true} {
		config := testConfig()
		config.MaxSeqs = 1
		w := New(engine.New(config, nil))
		w.Stretch = stretch
		running, waiting := add(w, 0, "a", 100, 50), add(w, 0, "b", 100, 1)
		const at = 4500 * time.Millisecond
		runUntil(w, at)
		w.Fail(at)
		for _, j := range []*testJob{running, waiting, add(w, at, "c", 100, 1)} {
			if !errors.Is(j.err, ErrDown) || w.Remove(&j.Job, at) {
				t.Errorf("stretch %v: %s ended with %v, or is still there", stretch, j.ID, j.err)
			}
		}
		if c := w.Counters(); len(running.tokens) != 4 || c.Failed != 2 || c.FreeBlocks != c.Blocks || w.Due() != engine.Never {
			t.Errorf("stretch %v: tokens came at %v, and the worker is due at %v with %+v", stretch, running.tokens, w.Due(), c)
		}

		w.Restart()
		again := add(w, time.Minute, "a", 100, 1)
		if runUntil(w, engine.Never); again.Cached != 0 || !slices.Equal(again.tokens, []time.Duration{61 * time.Second}) {
			t.Errorf("stretch %v: after the restart %d tokens are cached, and the reply came at %v", stretch, again.Cached, again.tokens)
		}
	}
}

func TestARequestShowsAsWaitingOnceTheSchedulerHasPassedItOver(t *testing.T) {
	// The waiting gauge in the middle of each second. Requests come at 0 s, 1.2 s and 3.2 s, and only the first has room.
	for async, want := range map[bool]string{false: "0 0 1 1 2 2 ", true: "0 0 0 1 1 2 "} {
		for _, stretch := range []bool{false, true} {
			config := testConfig()
			config.MaxSeqs, config.Async = 1, async
			w, got := New(engine.New(config, nil)), ""
			w.Stretch = stretch
			add(w, 0, "a", 10, 50)
			for second := range time.Duration(6) {
				if now := second*time.Second + time.Second/5; second == 1 || second == 3 {
					runUntil(w, now)
					add(w, now, "b", 10, 1)
				}
				now := second*time.Second + time.Second/2
				runUntil(w, now)
				got += fmt.Sprint(w.Gauges(now).Waiting, " ")
			}
			if got != want {
				t.Errorf("async %v, stretch %v: got %s, want %s", async, stretch, got, want)
			}
		}
	}
}

func TestGaugesAreTheSameWithJoinedSteps(t *testing.T) {
	for seed := range uint64(40) {
		var seen [2][]string
		for i, stretch := range []bool{false, true} {
			config, random := testConfig(), rand.New(rand.NewPCG(seed, 0))
			config.MaxSeqs, config.Async, config.Cost.Request = 1+int(seed%5), seed%2 == 0, 2500*time.Millisecond
			w := New(engine.New(config, nil))
			w.Stretch = stretch
			for now := time.Duration(0); now < 400*time.Second; now += time.Duration(1+random.IntN(20)) * time.Second / 10 {
				runUntil(w, now)
				status := w.Gauges(now)
				seen[i] = append(seen[i], fmt.Sprint(now, len(status.Running), status.Waiting, status.FreeBlocks))
				if random.IntN(12) == 0 {
					add(w, now, string(rune('a'+random.IntN(4))), 1+random.IntN(1500), 1+random.IntN(80))
				}
			}
		}
		for i, want := range seen[0] {
			if got := seen[1][i]; got != want {
				t.Fatalf("seed %d: time, running, waiting and free blocks are %s, but %s step by step", seed, got, want)
			}
		}
	}
}
