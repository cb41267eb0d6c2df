package route

import "github.com/turnload/turnload/internal/schema"

// Sticky places a session as LoadOnly does, and then keeps it there under any load.
const Sticky PolicyName = "sticky"

// Affinity is the decision for a session that stayed on its worker.
const Affinity schema.Decision = "affinity"

type sticky struct{ firstTurn loadOnly }

func (p *sticky) choose(q query) choice {
	if q.affinity == noWorker {
		return p.firstTurn.choose(q)
	}
	return choice{worker: q.affinity, decision: Affinity, score: new(float64(q.candidates[q.affinity].NumRequests))}
}
