package engine

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func drawConfig(t *rapid.T) Config {
	config := testConfig()
	config.MaxBatchedTokens = rapid.IntRange(1, 64).Draw(t, "budget")
	config.MaxSeqs = rapid.IntRange(1, 6).Draw(t, "seqs")
	config.Blocks = rapid.IntRange(2, 12).Draw(t, "blocks")
	config.HashUnit = rapid.SampledFrom([]int{1, 4}).Draw(t, "unit")
	config.ContextParallel = rapid.SampledFrom([]int{1, 2, 4, 8}).Draw(t, "parallel")
	config.PrefixCaching = rapid.Bool().Draw(t, "caching")
	config.Hybrid = rapid.Bool().Draw(t, "hybrid")
	config.Speculative = rapid.Bool().Draw(t, "speculative")
	config.RecomputeFailedLoads = rapid.Bool().Draw(t, "recompute")
	config.Fault = rapid.SampledFrom([]Fault{"", JointHit, UnalignedHit}).Draw(t, "fault")
	return config
}

// TestEveryRequestEndsAndFreesItsBlocks adds, steps and removes at random, on
// pools small enough to fill.
func TestEveryRequestEndsAndFreesItsBlocks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := drawConfig(t)
		d := newDriver(config, rapid.SampledFrom([]*Store{nil, NewStore(20)}).Draw(t, "store"))
		var live []*Request
		remove := func(t *rapid.T) {
			if len(live) > 0 {
				i := rapid.IntRange(0, len(live)-1).Draw(t, "victim")
				d.Remove(live[i])
				live = slices.Delete(live, i, i+1)
			}
		}
		add := func(t *rapid.T) {
			room := config.Blocks * config.BlockTokens()
			prompt := tokens(rapid.IntRange(1, 2).Draw(t, "seed"), rapid.IntRange(1, room-1).Draw(t, "prompt"))
			r := d.add("r", prompt, rapid.IntRange(1, room-len(prompt)).Draw(t, "reply"))
			r.Role = rapid.SampledFrom([]Role{Whole, Export, Import}).Draw(t, "role")
			live = append(live, r)
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": add, "add too": add, "remove": remove,
			"steps": func(t *rapid.T) {
				for range rapid.IntRange(1, 10).Draw(t, "steps") {
					d.advance()
					checkStep(t, d.Engine)
				}
			},
			"remove during a step": func(t *rapid.T) {
				d.failed = append(d.failed, d.Schedule(d.now).Failed...)
				remove(t)
				d.Complete()
			},
			"": func(t *rapid.T) { checkPool(t, d.pool, live) },
		})
		for range live { // each round may stop at an export that holds the pool
			d.drain()
			for _, r := range live {
				if r.Finished() {
					d.Remove(r)
				}
			}
		}
		for _, r := range live {
			if !r.Finished() && (config.Fault != UnalignedHit || !slices.Contains(d.failed, r)) {
				t.Fatalf("a request is stuck: %+v", r)
			}
		}
		checkPool(t, d.pool, nil)
	})
}

func checkStep(t *rapid.T, e *Engine) {
	total := 0
	for _, w := range e.step.Work {
		if total += w.Tokens; w.Tokens < 1 || w.Request.Cached >= w.Request.Prompt {
			t.Fatalf("work %+v for %+v", w, w.Request)
		}
	}
	if total > e.config.MaxBatchedTokens || len(e.step.Work) > e.config.MaxSeqs {
		t.Fatalf("a step has %d tokens of %d requests", total, len(e.step.Work))
	}
}

// checkPool compares the pool's books with what the requests hold.
func checkPool(t *rapid.T, p *pool, requests []*Request) {
	users := make(map[blockID]int32)
	for _, r := range requests {
		for _, id := range r.blocks {
			users[id]++
		}
	}
	for id, b := range p.blocks {
		if b.users != users[blockID(id)] || (b.keyed && p.byKey[b.key] != blockID(id)) {
			t.Fatalf("block %d is %+v, and has %d users", id, b, users[blockID(id)])
		}
	}
	if made := len(p.blocks) - 1; p.used != len(users) || made > p.size || p.used+p.idle+len(p.blank) != made || len(p.byKey) > made {
		t.Fatalf("the pool is %+v with %d blocks held", p, len(users))
	}
}
