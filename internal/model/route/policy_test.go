package route

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/schema"
)

const promptLength = 1000

func usual(policy PolicyName) Config {
	config := DefaultConfig().Resolved()
	config.Policy = policy
	return config
}

func loaded(requests, ongoing, pending, hit int) schema.Candidate {
	return schema.Candidate{WorkerState: schema.WorkerState{Load: schema.Load{NumRequests: requests, OngoingTokens: ongoing, PendingPrefillTokens: pending}}, CacheHit: hit}
}

func down(c schema.Candidate) schema.Candidate {
	c.Down = true
	return c
}

func choose(rules Config, affinity, turn int, workers ...schema.Candidate) Choice {
	for i := range workers {
		workers[i] = rules.scored(workers[i], promptLength)
	}
	return rules.choose(Query{InputLength: promptLength, Affinity: affinity, Turn: turn}, workers)
}

func TestPolicies(t *testing.T) {
	type workers = []schema.Candidate
	idle := loaded(0, 0, 0, 0)
	for _, c := range []struct {
		name     string
		rules    Config
		affinity int
		workers  workers
		want     string // worker, decision and score
	}{
		{"load_only ignores cache and session", usual(LoadOnly), 0, workers{loaded(2, 0, 0, 1000), loaded(1, 9000, 9000, 0)}, "1 load_only 1"},
		{"sticky starts as load_only", usual(Sticky), NoWorker, workers{loaded(2, 0, 0, 1000), idle}, "1 load_only 0"},
		{"sticky stays under any load", usual(Sticky), 1, workers{idle, loaded(99, 9000, 9000, 0)}, "1 affinity 99"},
		{"sticky leaves a worker that is down", usual(Sticky), 0, workers{down(idle), loaded(5, 0, 0, 0)}, "1 load_only 5"},
		{"linear trades load for cache", usual(Linear), 0, workers{loaded(1, 100, 0, 0), loaded(9, 600, 0, 512)}, "1 linear 88"},
		{"alpha weighs the cache", Config{Policy: Linear, LinearOptions: LinearOptions{0.5}}, 1, workers{loaded(1, 100, 0, 0), loaded(9, 600, 0, 512)}, "0 linear 100"},
		{"lmetric multiplies", usual(LMetric), NoWorker, workers{loaded(1, 0, 600, 0), loaded(3, 0, 12, 512)}, "1 lmetric 1500"},
		{"lmetric keeps no affinity", usual(LMetric), 0, workers{loaded(1, 0, 0, 999), idle}, "1 lmetric 0"},
		{"lmetric plus one", Config{Policy: LMetric, LMetricOptions: LMetricOptions{true}}, NoWorker, workers{idle, loaded(1, 0, 0, 900)}, "1 lmetric 200"},
		{"lmetric ties go to fewer new tokens", usual(LMetric), NoWorker, workers{loaded(1, 0, 0, 0), loaded(2, 0, 0, 500)}, "1 lmetric 1000"},
		{"and then to fewer requests", usual(LMetric), NoWorker, workers{loaded(2, 0, 0, 0), loaded(1, 0, 1000, 0)}, "1 lmetric 2000"},
		{"unified places a new session", usual(Unified), NoWorker, workers{loaded(1, 0, 0, 999), idle}, "1 fallback_new 0"},
		{"unified stays above half cached", usual(Unified), 1, workers{idle, loaded(1, 0, 0, 501)}, "1 affinity 499"},
		{"unified moves at half cached", usual(Unified), 1, workers{idle, loaded(1, 0, 0, 500)}, "0 fallback_low_cache 0"},
		{"unified counts a mean under 1 as 1", usual(Unified), 2, workers{idle, idle, loaded(2, 0, 0, 900)}, "2 affinity 200"},
		{"unified stays at twice the mean", usual(Unified), 2, workers{idle, loaded(3, 0, 0, 0), loaded(6, 0, 0, 900)}, "2 affinity 600"},
		{"unified moves above it", usual(Unified), 2, workers{idle, loaded(3, 0, 0, 0), loaded(7, 0, 0, 900)}, "0 fallback_overload 0"},
		{"the factor is a setting", Config{Policy: Unified, UnifiedOptions: UnifiedOptions{3}}, 2, workers{idle, idle, loaded(7, 0, 0, 900)}, "2 affinity 700"},
		{"the mean leaves out workers that are down", usual(Unified), 2, workers{down(idle), idle, loaded(8, 0, 0, 900)}, "2 affinity 800"},
	} {
		choice := choose(c.rules, c.affinity, 0, c.workers...)
		if got := fmt.Sprintf("%d %s %v", choice.Worker, choice.Decision, *choice.Score); got != c.want || choice.TieBreak {
			t.Errorf("%s: got %s, tie %v; want %s", c.name, got, choice.TieBreak, c.want)
		}
	}
}

var policies = []PolicyName{RoundRobin, LoadOnly, Sticky, Linear, LMetric, Unified}

func TestTiesRotateEvenly(t *testing.T) {
	idle, busy := loaded(0, 0, 0, 0), loaded(1, 1, 1, 0)
	for _, policy := range policies {
		var choice Choice
		got, want := "", "034034 true"
		for range 6 {
			choice = choose(usual(policy), NoWorker, choice.Turn, idle, busy, down(idle), idle, idle)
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
		workers := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) schema.Candidate {
			n := rapid.IntRange(0, promptLength)
			c := loaded(n.Draw(t, "requests")%3, n.Draw(t, "ongoing"), n.Draw(t, "pending"), n.Draw(t, "hit"))
			c.Down = rapid.Bool().Draw(t, "down")
			return c
		}), 1, 6).Draw(t, "workers")
		index := rapid.IntRange(0, len(workers)-1)
		workers[index.Draw(t, "up")].Down = false
		rules := usual(rapid.SampledFrom(policies).Draw(t, "policy"))
		if choice := choose(rules, index.Draw(t, "affinity"), index.Draw(t, "turn"), workers...); workers[choice.Worker].Down {
			t.Fatalf("chose %+v", choice)
		}
	})
}
