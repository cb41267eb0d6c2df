package route

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/turnload/turnload/internal/schema"
)

// A PolicyName names a way to choose.
type PolicyName string

// The policies.
const (
	RoundRobin PolicyName = "round_robin"
	LoadOnly   PolicyName = "load_only"
	Sticky     PolicyName = "sticky"
	Linear     PolicyName = "linear"
	LMetric    PolicyName = "lmetric"
	Unified    PolicyName = "unified"
)

// ReadsCache reports whether the policy's choice depends on the shadow cache.
func (p PolicyName) ReadsCache() bool { return p == Linear || p == LMetric || p == Unified }

// PolicyNames lists the policies for a help text or a message.
func PolicyNames() string { return "round_robin, load_only, sticky, linear, lmetric or unified" }

// Set reads a policy's name, in either case and with - for _.
func (p *PolicyName) Set(name string) error {
	switch policy := PolicyName(strings.ReplaceAll(strings.ToLower(name), "-", "_")); policy {
	case RoundRobin, LoadOnly, Sticky, Linear, LMetric, Unified:
		*p = policy
		return nil
	}
	return fmt.Errorf("unknown policy %q; choose %s", name, PolicyNames())
}

func (p PolicyName) String() string { return string(p) }

// The decisions. A policy that chose by its own score gives its own name instead.
const (
	Affinity schema.Decision = "affinity" // the session stayed on its worker
	// Unified fell back on lmetric because the session had no worker, had too
	// little cached there, or found it overloaded.
	FallbackNew      schema.Decision = "fallback_new"
	FallbackLowCache schema.Decision = "fallback_low_cache"
	FallbackOverload schema.Decision = "fallback_overload"
	SessionHash      schema.Decision = "session_hash"
)

// NoWorker stands for a worker's position among the candidates where there is none.
const NoWorker = -1

// A Query is what a policy knows beside the workers' state.
type Query struct {
	InputLength int
	// Affinity is the worker of the session's last turn, or NoWorker.
	Affinity int
	// Turn is the worker at which the rotation stands: the Choice.Turn before.
	Turn int
}

// A Choice is a worker and the reasons for it.
type Choice struct {
	Worker   int
	Decision schema.Decision
	// Score is the worker's score under the policy, nil if the policy has none.
	Score *float64
	// FallbackScore is Unified's best lmetric score, whether or not it fell back.
	FallbackScore *float64
	// TieBreak reports that the rotation chose among equals.
	TieBreak bool
	Turn     int
}

// scored returns a worker with its scores for a prompt of the given length.
func (c Config) scored(w schema.Candidate, inputLength int) schema.Candidate {
	requests := w.NumRequests
	if c.CountNewRequest {
		requests++
	}
	w.LinearScore = float64(w.OngoingTokens) - c.Alpha*float64(w.CacheHit)
	w.LMetricScore = float64(w.PendingPrefillTokens+inputLength-w.CacheHit) * float64(requests)
	return w
}

// choose picks one of the scored workers. It passes over those that are down;
// at least one must not be.
func (c Config) choose(q Query, workers []schema.Candidate) Choice {
	var choice Choice
	if q.Affinity != NoWorker && workers[q.Affinity].Down {
		q.Affinity = NoWorker
	}
	switch c.Policy {
	case RoundRobin:
		choice = lowest(q, workers, RoundRobin, func(a, b *schema.Candidate) int { return 0 })
		choice.TieBreak = false
	case LoadOnly:
		choice = loadOnly(q, workers)
	case Sticky:
		choice = sticky(q, workers)
	case Linear:
		choice = lowest(q, workers, Linear, func(a, b *schema.Candidate) int { return cmp.Compare(a.LinearScore, b.LinearScore) })
		choice.Score = new(workers[choice.Worker].LinearScore)
	case LMetric:
		choice = lmetric(q, workers)
	case Unified:
		choice = unified(q, workers, c.OverloadFactor)
	}
	return choice
}

func loadOnly(q Query, workers []schema.Candidate) Choice {
	choice := lowest(q, workers, LoadOnly, func(a, b *schema.Candidate) int { return cmp.Compare(a.NumRequests, b.NumRequests) })
	choice.Score = new(float64(workers[choice.Worker].NumRequests))
	return choice
}

func sticky(q Query, workers []schema.Candidate) Choice {
	if q.Affinity == NoWorker {
		return loadOnly(q, workers)
	}
	return Choice{Worker: q.Affinity, Decision: Affinity, Score: new(float64(workers[q.Affinity].NumRequests)), Turn: q.Turn}
}

func lmetric(q Query, workers []schema.Candidate) Choice {
	choice := lowest(q, workers, LMetric, func(a, b *schema.Candidate) int {
		return cmp.Or(
			cmp.Compare(a.LMetricScore, b.LMetricScore),
			cmp.Compare(b.CacheHit, a.CacheHit), // fewer new tokens
			cmp.Compare(a.NumRequests, b.NumRequests))
	})
	choice.Score = new(workers[choice.Worker].LMetricScore)
	return choice
}

func unified(q Query, workers []schema.Candidate, overloadFactor float64) Choice {
	choice := lmetric(q, workers)
	choice.FallbackScore = choice.Score
	switch {
	case q.Affinity == NoWorker:
		choice.Decision = FallbackNew
	case 2*workers[q.Affinity].CacheHit <= q.InputLength:
		choice.Decision = FallbackLowCache
	case float64(workers[q.Affinity].NumRequests) > overloadFactor*max(meanRequests(workers), 1):
		choice.Decision = FallbackOverload
	default:
		score := workers[q.Affinity].LMetricScore
		return Choice{Worker: q.Affinity, Decision: Affinity, Score: &score, FallbackScore: choice.Score, Turn: q.Turn}
	}
	return choice
}

// lowest returns the worker that compares lowest. Of equals it takes the first
// from Query.Turn on, and moves the rotation past it.
func lowest(q Query, workers []schema.Candidate, by PolicyName, compare func(a, b *schema.Candidate) int) Choice {
	choice := Choice{Worker: NoWorker, Decision: schema.Decision(by), Turn: q.Turn}
	for step := range workers {
		i := (q.Turn + step) % len(workers)
		if workers[i].Down {
			continue
		}
		order := -1
		if choice.Worker != NoWorker {
			order = compare(&workers[i], &workers[choice.Worker])
		}
		if order < 0 {
			choice.Worker, choice.TieBreak = i, false
		} else if order == 0 {
			choice.TieBreak = true
		}
	}
	if choice.TieBreak {
		choice.Turn = (choice.Worker + 1) % len(workers)
	}
	return choice
}

// meanRequests returns the mean num_requests of the workers that are up.
func meanRequests(workers []schema.Candidate) float64 {
	var requests, up float64
	for i := range workers {
		if !workers[i].Down {
			requests += float64(workers[i].NumRequests)
			up++
		}
	}
	return requests / up
}
