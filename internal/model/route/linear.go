package route

import (
	"cmp"

	"github.com/turnload/turnload/internal/schema"
)

// Linear takes the worker with the fewest prompt tokens in flight, less a credit for the cache hit.
const Linear PolicyName = "linear"

// LinearOptions are the options of Linear.
type LinearOptions struct {
	Alpha float64 `json:"alpha" flag:"alpha" range:"0..1e9" help:"linear: what a cached token is worth, in tokens of load"`
}

func defaultLinearOptions() LinearOptions { return LinearOptions{Alpha: 1} }

// linearScore is a column of the breakdown, and so is worked out under every policy.
func (o LinearOptions) linearScore(c *schema.Candidate) float64 {
	return float64(c.OngoingTokens) - o.Alpha*float64(c.CacheHit)
}

type linear struct{ rotation }

func (p *linear) choose(q query) choice {
	c := p.lowest(q, Linear, func(a, b *schema.Candidate) int { return cmp.Compare(a.LinearScore, b.LinearScore) })
	c.score = new(q.candidates[c.worker].LinearScore)
	return c
}
