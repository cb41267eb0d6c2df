package route

import (
	"cmp"

	"github.com/turnload/turnload/internal/schema"
)

// LoadOnly takes the worker with the fewest requests.
const LoadOnly PolicyName = "load_only"

type loadOnly struct{ rotation }

func (p *loadOnly) choose(q query) choice {
	c := p.lowest(q, LoadOnly, func(a, b *schema.Candidate) int { return cmp.Compare(a.NumRequests, b.NumRequests) })
	c.score = new(float64(q.candidates[c.worker].NumRequests))
	return c
}
