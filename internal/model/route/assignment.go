package route

import (
	"time"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/units"
)

// A Assignment is one routed request: where it went and why, and the load that it
// still has there. Its Row belongs to the caller.
type Assignment struct {
	Row schema.BreakdownRow

	front, decode share // decode only in a split cluster
}

// A share is the load that one request has put on a worker and not yet taken off.
type share struct {
	worker *worker
	schema.Load
}

func (w *worker) book(length, pending int) share {
	w.Routed++
	w.PromptTokens += length
	w.NumRequests++
	w.OngoingTokens += length
	w.PendingPrefillTokens += pending
	return share{w, schema.Load{NumRequests: 1, OngoingTokens: length, PendingPrefillTokens: pending}}
}

func (s *share) release() {
	if s.worker != nil {
		s.worker.NumRequests -= s.NumRequests
		s.worker.OngoingTokens -= s.OngoingTokens
		s.worker.PendingPrefillTokens -= s.PendingPrefillTokens
		s.Load = schema.Load{}
	}
}

// FirstToken notes a request's first token, after which its prompt is no longer pending.
func (r *Router) FirstToken(b *Assignment, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b.Row.FirstTokenAt = new(units.Unix(now))
	b.front.worker.PendingPrefillTokens -= b.front.PendingPrefillTokens
	b.front.PendingPrefillTokens = 0
}

// PrefillDone notes that the prefill worker of a split cluster has answered, and takes the request off it.
func (r *Router) PrefillDone(b *Assignment, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b.Row.PrefillDoneAt = new(units.Unix(now))
	b.front.release()
}

// End takes what is left of a request off its workers, and notes how it ended.
func (r *Router) End(b *Assignment, outcome schema.Outcome, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b.Row.Outcome, b.Row.DoneAt = outcome, units.Unix(now)
	b.front.release()
	b.decode.release()
}
