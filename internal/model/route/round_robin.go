package route

import "github.com/turnload/turnload/internal/schema"

// RoundRobin takes the workers in turn.
const RoundRobin PolicyName = "round_robin"

// InTurn is the name of RoundRobin in a disaggregated cluster.
const InTurn = "rr"

type roundRobin struct{ rotation }

func (p *roundRobin) choose(q query) choice {
	c := p.lowest(q, RoundRobin, func(a, b *schema.Candidate) int { return 0 })
	c.tieBreak = false
	return c
}

// A rotation spreads a policy's ties evenly.
type rotation struct{ next int }

// lowest returns the candidate that is up and compares lowest, with the policy's name as
// the decision. Of equals it takes the first from r.next on, and moves r.next past it.
func (r *rotation) lowest(q query, name PolicyName, compare func(a, b *schema.Candidate) int) choice {
	return r.lowestAt(q, name, func(i, j int) int { return compare(&q.candidates[i], &q.candidates[j]) })
}

// lowestAt is like lowest, but compares the candidates by their positions.
func (r *rotation) lowestAt(q query, name PolicyName, compare func(i, j int) int) choice {
	c := choice{worker: noWorker, decision: schema.Decision(name)}
	for step := range q.candidates {
		i := (r.next + step) % len(q.candidates)
		if q.candidates[i].Down {
			continue
		}
		order := -1
		if c.worker != noWorker {
			order = compare(i, c.worker)
		}
		if order < 0 {
			c.worker, c.tieBreak = i, false
		} else if order == 0 {
			c.tieBreak = true
		}
	}
	if c.tieBreak {
		r.next = (c.worker + 1) % len(q.candidates)
	}
	return c
}
