package worker

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
)

// lockstep returns a group whose steps take a second, and 10 ms for each token of the busiest rank.
func lockstep(ranks int, stretch bool, change func(*engine.Config)) *Group {
	config := Config{Ranks: ranks, Lockstep: true, Engine: testConfig()}
	config.Engine.Cost.Token = 10 * time.Millisecond
	change(&config.Engine)
	g := config.NewGroups(0, nil, time.Time{})[0]
	for _, w := range g.Ranks {
		w.Stretch = stretch
	}
	return g
}

func (g *Group) runUntil(end time.Duration) {
	for g.Due() < end {
		g.Complete()
		g.Schedule()
	}
}

func TestRanksWithoutLockstepAreGroupsOfOne(t *testing.T) {
	config := Config{Ranks: 3, Engine: testConfig()}
	if groups := config.NewGroups(0, nil, time.Time{}); len(groups) != 3 || groups[2].Ranks[0].ID != "0_rank2" {
		t.Errorf("the groups are %v", groups)
	}
}

func TestRanksInLockstepWaitForEachOther(t *testing.T) {
	for _, stretch := range []bool{false, true} {
		g := lockstep(2, stretch, func(*engine.Config) {})
		decoding := add(g.Ranks[0], 0, "a", 100, 6)
		g.runUntil(3500 * time.Millisecond)
		// The idle rank is in the step that ends at 4.02 s. Its prefill then takes steps of 512 and 88 tokens.
		prefilling := add(g.Ranks[1], 3500*time.Millisecond, "b", 600, 3)
		if waiting := g.Ranks[1].Gauges(4 * time.Second).Waiting; waiting != 0 {
			t.Errorf("stretch %v: a request shows as waiting before its first chance", stretch)
		}
		g.runUntil(engine.Never)
		if got, want := fmt.Sprint(decoding.tokens, prefilling.tokens), "[2s 3.01s 4.02s 10.14s 12.02s 13.03s] [12.02s 13.03s 14.04s]"; got != want {
			t.Errorf("stretch %v: tokens came at %s, want %s", stretch, got, want)
		}
		late := add(g.Ranks[0], time.Minute, "c", 100, 1)
		if g.runUntil(engine.Never); late.tokens[0] != 62*time.Second {
			t.Errorf("stretch %v: an idle group answers at %v, want 1m2s", stretch, late.tokens)
		}
	}
}

func TestRanksInLockstepJoinTheirSteps(t *testing.T) {
	g := lockstep(3, true, func(*engine.Config) {})
	add(g.Ranks[0], 0, "a", 100, 51)
	add(g.Ranks[1], 0, "b", 100, 101)
	if g.runUntil(3 * time.Second); g.Due() != 2*time.Second+50*1010*time.Millisecond {
		t.Errorf("the group is due at %v, want when the first reply ends", g.Due())
	}
}

// Requests come at random, in pools small enough to fill, and the worker fails once.
func TestJoinedStepsInLockstepChangeNothing(t *testing.T) {
	for seed := range uint64(60) {
		var seen [2][]string
		for i, stretch := range []bool{false, true} {
			random := rand.New(rand.NewPCG(seed, 0))
			g := lockstep(2+random.IntN(3), stretch, func(c *engine.Config) {
				c.Kind, c.Async, c.MaxSeqs = []engine.Kind{engine.VLLM, engine.SGLang}[random.IntN(2)], random.IntN(2) == 0, 1+random.IntN(5)
				c.Drafts, c.Accepted = 3*random.IntN(2), 2.4
				c.Blocks, c.Cost.Token, c.Cost.Request = 110, time.Millisecond, time.Duration(random.IntN(3))*1200*time.Millisecond
			})
			var jobs []*testJob
			failure := time.Duration(random.IntN(1200)) * time.Second
			for now := time.Duration(0); now < 600*time.Second; now += time.Duration(1+random.IntN(20)) * 100_001 * time.Microsecond {
				g.runUntil(now)
				for _, w := range g.Ranks {
					status := w.Gauges(now)
					seen[i] = append(seen[i], fmt.Sprint(now, w.ID, len(status.Running), status.Waiting, status.FreeBlocks))
					if now > failure {
						w.Fail(now)
						w.Restart()
					}
				}
				if now > failure {
					failure = engine.Never
				}
				if w := g.Ranks[random.IntN(len(g.Ranks))]; random.IntN(12) == 0 {
					prompt := 1 + len(jobs) + 100*random.IntN(12) // no two are equal, or their replies would share blocks
					jobs = append(jobs, add(w, now, string(rune('a'+random.IntN(4))), prompt, 1+random.IntN(200)))
				}
			}
			g.runUntil(engine.Never)
			for _, j := range jobs {
				if j.err == nil && !j.Finished() {
					t.Fatalf("seed %d: a request is stuck", seed)
				}
				seen[i] = append(seen[i], fmt.Sprint(j.ID, j.Cached, j.Generated, j.tokens, j.err))
			}
		}
		for i, want := range seen[0] {
			if got := seen[1][i]; got != want {
				t.Fatalf("seed %d: got %s, but step by step %s", seed, got, want)
			}
		}
	}
}
