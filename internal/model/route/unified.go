package route

import "github.com/turnload/turnload/internal/schema"

// Unified keeps a session on its worker while that pays, and else falls back on LMetric.
const Unified PolicyName = "unified"

// Unified falls back because the session has no worker, has too little cached there, or finds it overloaded.
const (
	FallbackNew      schema.Decision = "fallback_new"
	FallbackLowCache schema.Decision = "fallback_low_cache"
	FallbackOverload schema.Decision = "fallback_overload"
)

// UnifiedOptions are the options of Unified, beside those of LMetric.
type UnifiedOptions struct {
	OverloadFactor float64 `json:"overload_factor" flag:"overload-factor" range:"1e-9..1e9" help:"unified: move a session when its worker has more than this multiple of the mean requests"`
}

func defaultUnifiedOptions() UnifiedOptions { return UnifiedOptions{OverloadFactor: 2} }

type unified struct {
	UnifiedOptions
	fallback lmetric
}

func newUnified(o *options) policy { return &unified{UnifiedOptions: o.config.UnifiedOptions} }

func (p *unified) choose(q query) choice {
	fallback := p.fallback // a copy, so that its rotation moves only if its choice is taken
	c := fallback.choose(q)
	c.fallbackScore = c.score
	switch {
	case q.affinity == noWorker:
		c.decision = FallbackNew
	case 2*q.candidates[q.affinity].CacheHit <= q.Prompt.Length:
		c.decision = FallbackLowCache
	case float64(q.candidates[q.affinity].NumRequests) > p.OverloadFactor*max(meanRequests(q.candidates), 1):
		c.decision = FallbackOverload
	default:
		return choice{worker: q.affinity, decision: Affinity, score: new(q.candidates[q.affinity].LMetricScore), fallbackScore: c.score}
	}
	p.fallback = fallback
	return c
}
