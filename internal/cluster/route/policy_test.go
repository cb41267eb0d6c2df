package route

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

const promptLength = 1000

func worker(requests, ongoing, pending, hit int) Candidate {
	return Candidate{Worker: Worker{Load: Load{requests, ongoing, pending}}, CacheHit: hit}
}

func down(c Candidate) Candidate {
	c.Down = true
	return c
}

func choose(rules Rules, affinity, turn int, workers ...Candidate) Choice {
	for i := range workers {
		workers[i] = rules.Scored(workers[i], promptLength)
	}
	return rules.Choose(Query{InputLength: promptLength, Affinity: affinity, Turn: turn}, workers)
}

func TestPolicies(t *testing.T) {
	type workers = []Candidate
	idle := worker(0, 0, 0, 0)
	for _, c := range []struct {
		name     string
		rules    Rules
		affinity int
		workers  workers
		want     string // worker, decision and score
	}{
		{"load_only ignores cache and session", Defaults(LoadOnly), 0, workers{worker(2, 0, 0, 1000), worker(1, 9000, 9000, 0)}, "1 load_only 1"},
		{"sticky starts as load_only", Defaults(Sticky), NoWorker, workers{worker(2, 0, 0, 1000), idle}, "1 load_only 0"},
		{"sticky stays under any load", Defaults(Sticky), 1, workers{idle, worker(99, 9000, 9000, 0)}, "1 affinity 99"},
		{"sticky leaves a worker that is down", Defaults(Sticky), 0, workers{down(idle), worker(5, 0, 0, 0)}, "1 load_only 5"},
		{"linear trades load for cache", Defaults(Linear), 0, workers{worker(1, 100, 0, 0), worker(9, 600, 0, 512)}, "1 linear 88"},
		{"alpha weighs the cache", Rules{Policy: Linear, Alpha: 0.5}, 1, workers{worker(1, 100, 0, 0), worker(9, 600, 0, 512)}, "0 linear 100"},
		{"lmetric multiplies", Defaults(LMetric), NoWorker, workers{worker(1, 0, 600, 0), worker(3, 0, 12, 512)}, "1 lmetric 1500"},
		{"lmetric keeps no affinity", Defaults(LMetric), 0, workers{worker(1, 0, 0, 999), idle}, "1 lmetric 0"},
		{"lmetric plus one", Rules{Policy: LMetric, CountNewRequest: true}, NoWorker, workers{idle, worker(1, 0, 0, 900)}, "1 lmetric 200"},
		{"lmetric ties go to fewer new tokens", Defaults(LMetric), NoWorker, workers{worker(1, 0, 0, 0), worker(2, 0, 0, 500)}, "1 lmetric 1000"},
		{"and then to fewer requests", Defaults(LMetric), NoWorker, workers{worker(2, 0, 0, 0), worker(1, 0, 1000, 0)}, "1 lmetric 2000"},
		{"unified places a new session", Defaults(Unified), NoWorker, workers{worker(1, 0, 0, 999), idle}, "1 fallback_new 0"},
		{"unified stays above half cached", Defaults(Unified), 1, workers{idle, worker(1, 0, 0, 501)}, "1 affinity 499"},
		{"unified moves at half cached", Defaults(Unified), 1, workers{idle, worker(1, 0, 0, 500)}, "0 fallback_low_cache 0"},
		{"unified counts a mean under 1 as 1", Defaults(Unified), 2, workers{idle, idle, worker(2, 0, 0, 900)}, "2 affinity 200"},
		{"unified stays at twice the mean", Defaults(Unified), 2, workers{idle, worker(3, 0, 0, 0), worker(6, 0, 0, 900)}, "2 affinity 600"},
		{"unified moves above it", Defaults(Unified), 2, workers{idle, worker(3, 0, 0, 0), worker(7, 0, 0, 900)}, "0 fallback_overload 0"},
		{"the factor is a setting", Rules{Policy: Unified, OverloadFactor: 3}, 2, workers{idle, idle, worker(7, 0, 0, 900)}, "2 affinity 700"},
		{"the mean leaves out workers that are down", Defaults(Unified), 2, workers{down(idle), idle, worker(8, 0, 0, 900)}, "2 affinity 800"},
	} {
		choice := choose(c.rules, c.affinity, 0, c.workers...)
		if got := fmt.Sprintf("%d %s %v", choice.Worker, choice.Decision, *choice.Score); got != c.want || choice.TieBreak {
			t.Errorf("%s: got %s, tie %v; want %s", c.name, got, choice.TieBreak, c.want)
		}
	}
}

var policies = []Policy{RoundRobin, LoadOnly, Sticky, Linear, LMetric, Unified}

func TestTiesRotateEvenly(t *testing.T) {
	idle, busy := worker(0, 0, 0, 0), worker(1, 1, 1, 0)
	for _, policy := range policies {
		var choice Choice
		got, want := "", "034034 true"
		for range 6 {
			choice = choose(Defaults(policy), NoWorker, choice.Turn, idle, busy, down(idle), idle, idle)
			got += fmt.Sprint(choice.Worker)
		}
		if policy == RoundRobin {
			want = "013401 false"
		}
		if got = fmt.Sprint(got, " ", choice.TieBreak); got != want {
			t.Errorf("%s: got %s, want %s", policy, got, want)
		}
	}
}

func TestNoPolicyChoosesAWorkerThatIsDown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		workers := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Candidate {
			n := rapid.IntRange(0, promptLength)
			c := worker(n.Draw(t, "requests")%3, n.Draw(t, "ongoing"), n.Draw(t, "pending"), n.Draw(t, "hit"))
			c.Down = rapid.Bool().Draw(t, "down")
			return c
		}), 1, 6).Draw(t, "workers")
		index := rapid.IntRange(0, len(workers)-1)
		workers[index.Draw(t, "up")].Down = false
		rules := Defaults(rapid.SampledFrom(policies).Draw(t, "policy"))
		if choice := choose(rules, index.Draw(t, "affinity"), index.Draw(t, "turn"), workers...); workers[choice.Worker].Down {
			t.Fatalf("chose %+v", choice)
		}
	})
}
