package route

import (
	"cmp"

	"github.com/turnload/turnload/internal/schema"
)

// LMetric takes the worker with the lowest product of tokens to prefill and requests.
const LMetric PolicyName = "lmetric"

// LMetricOptions are the options of LMetric.
type LMetricOptions struct {
	// CountNewRequest makes the cache count on an idle worker too.
	CountNewRequest bool `json:"lmetric_plus_one" flag:"lmetric-plus-one" help:"lmetric, unified: multiply by requests + 1"`
}

func defaultLMetricOptions() LMetricOptions { return LMetricOptions{} }

// lmetricScore is a column of the breakdown, and so is worked out under every policy.
func (o LMetricOptions) lmetricScore(c *schema.Candidate, promptLength int) float64 {
	requests := c.NumRequests
	if o.CountNewRequest {
		requests++
	}
	return float64(c.PendingPrefillTokens+promptLength-c.CacheHit) * float64(requests)
}

type lmetric struct{ rotation }

func (p *lmetric) choose(q query) choice {
	c := p.lowest(q, LMetric, func(a, b *schema.Candidate) int {
		return cmp.Or(
			cmp.Compare(a.LMetricScore, b.LMetricScore),
			cmp.Compare(b.CacheHit, a.CacheHit), // fewer new tokens
			cmp.Compare(a.NumRequests, b.NumRequests))
	})
	c.score = new(q.candidates[c.worker].LMetricScore)
	return c
}
