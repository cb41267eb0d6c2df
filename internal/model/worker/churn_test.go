package worker

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/schema"
)

func drawLockstepConfig(t *rapid.T) Config {
	config := DefaultConfig()
	config.Ranks, config.Lockstep = rapid.IntRange(1, 3).Draw(t, "ranks"), true
	e := &config.Engine
	e.Kind = rapid.SampledFrom([]engine.Kind{engine.VLLM, engine.SGLang}).Draw(t, "kind")
	e.HashUnit, e.MaxBatchedTokens, e.MaxSeqs = 4, 32, 4
	e.Hybrid, e.Async = rapid.Bool().Draw(t, "hybrid"), rapid.Bool().Draw(t, "async")
	e.Window, e.WindowShare = rapid.SampledFrom([]int{0, 10}).Draw(t, "window"), 1
	e.Drafts = rapid.SampledFrom([]int{0, 3}).Draw(t, "drafts")
	e.Accepted = 1 + float64(e.Drafts)/2
	e.HostBytes = int64(rapid.SampledFrom([]int{0, 200}).Draw(t, "host") * e.Cost.KVBytesPerToken)
	e.Cost.Request = rapid.SampledFrom([]time.Duration{0, 20 * time.Millisecond}).Draw(t, "request")
	e.Blocks = e.BlocksToHold(130)
	return config
}

// TestEveryJobEndsDespiteAbortsAndRestarts lets the engine's features meet, with joined steps or logged ones.
func TestEveryJobEndsDespiteAbortsAndRestarts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := drawLockstepConfig(t)
		group := config.NewGroups(0, nil, time.Time{})[0]
		logged := rapid.Bool().Draw(t, "logged")
		for _, w := range group.Ranks {
			if w.Stretch = true; logged {
				w.OnStep = func(schema.Step) {}
			}
		}
		var now time.Duration
		var jobs []*Job
		runUntil := func(end time.Duration) {
			for steps := 0; group.Due() < end; steps++ {
				if group.Due() < now || steps > 100_000 {
					t.Fatalf("step %d is due at %v, and it is %v", steps, group.Due(), now)
				}
				group.Complete()
				group.Schedule()
			}
			now = end
		}
		rank := func() *Worker { return group.Ranks[rapid.IntRange(0, config.Ranks-1).Draw(t, "rank")] }
		add := func(t *rapid.T) {
			prompt := engine.Content{}.Append(uint64(rapid.IntRange(1, 2).Draw(t, "name")), rapid.IntRange(1, 70).Draw(t, "prompt"))
			j := &Job{Request: engine.NewSpanRequest("r", prompt, 9, rapid.IntRange(1, 60).Draw(t, "reply")), OnTokens: func([]time.Duration) {}, OnFailure: func(error) {}}
			j.Role = rapid.SampledFrom([]engine.Role{engine.Colocated, engine.Import}).Draw(t, "role")
			jobs = append(jobs, j)
			rank().Add(j, now)
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": add, "add too": add, "and another": add,
			"wait": func(t *rapid.T) { runUntil(now + time.Duration(rapid.IntRange(1, 200).Draw(t, "ms"))*time.Millisecond) },
			"abort": func(t *rapid.T) {
				if len(jobs) > 0 {
					rank().Remove(jobs[rapid.IntRange(0, len(jobs)-1).Draw(t, "job")], now)
				}
			},
			"restart": func(*rapid.T) {
				for _, w := range group.Ranks {
					w.Fail(now)
					w.Restart()
				}
			},
			"": func(t *rapid.T) {
				for _, w := range group.Ranks {
					if usage := w.Gauges(now).Usage(); usage < 0 || usage > 1 {
						t.Fatalf("the pool's usage is %v", usage)
					}
				}
			},
		})
		runUntil(engine.Never)
		var ended, counted, generated int64
		for _, w := range group.Ranks {
			c := w.Counters()
			ended, counted = ended+c.Finished+c.Aborted+c.Failed, counted+c.GeneratedTokens
			if c.FreeBlocks != c.Blocks {
				t.Fatalf("an idle pool has %d of %d blocks free", c.FreeBlocks, c.Blocks)
			}
		}
		for _, j := range jobs {
			generated += int64(j.Generated)
		}
		if ended != int64(len(jobs)) || counted != generated {
			t.Fatalf("%d of %d jobs ended, and %d of %d tokens were counted", ended, len(jobs), counted, generated)
		}
	})
}
