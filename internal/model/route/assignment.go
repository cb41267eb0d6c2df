package route

import (
	"time"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/units"
)

// An Assignment is one routed request: where it went and why, and the load that it
// still has there. Its Row belongs to the caller.
type Assignment struct {
	Row schema.BreakdownRow

	request       Request
	front, decode leg // decode only in a disaggregated cluster
	// prefill is the prefill worker, also once its leg has ended.
	prefill *worker
}

// Last returns the worker that writes the reply.
func (a *Assignment) Last() Place {
	if a.Row.Disaggregation != nil {
		return Place{a.Row.DecodeIndex, a.Row.DecodeRank}
	}
	return Place{a.Row.ChosenIndex, a.Row.ChosenRank}
}

// A leg is a request's stay on one worker.
type leg struct {
	request  *Request
	worker   *worker  // nil unless the leg is in flight
	observer observer // the worker's policy, if that is one
	// shadow is the worker's as the leg started. It has another once it has been down.
	shadow *prefixTree
	// pending is the leg's part of the worker's PendingPrefillTokens.
	pending  int
	hasToken bool
}

func (r *Router) start(l *leg, request *Request, w *worker, pending int, now time.Time) {
	*l = leg{request: request, worker: w, shadow: w.shadow, pending: pending}
	w.Routed++
	w.PromptTokens += request.Prompt.Length
	w.NumRequests++
	w.OngoingTokens += request.Prompt.Length
	w.PendingPrefillTokens += pending
	if l.observer, _ = r.pools[w.server.Role].policy.(observer); l.observer != nil {
		l.observer.started(l, now)
	}
}

func (l *leg) firstToken(now time.Time) {
	if l.worker == nil || l.hasToken {
		return
	}
	if l.observer != nil {
		l.observer.firstToken(l, now)
	}
	l.worker.PendingPrefillTokens -= l.pending
	l.pending, l.hasToken = 0, true
}

func (l *leg) end(now time.Time) {
	if l.worker == nil {
		return
	}
	if l.observer != nil {
		l.observer.ended(l, now)
	}
	l.worker.NumRequests--
	l.worker.OngoingTokens -= l.request.Prompt.Length
	l.worker.PendingPrefillTokens -= l.pending
	l.worker = nil
}

func (r *Router) startDecode(a *Assignment, q query) {
	decode := &r.pools[Decode]
	c := decode.policy.choose(q)
	w := q.workers[c.worker]
	if decode.name != InTurn {
		a.Row.DecodePolicy, a.Row.DecodeDecision = string(decode.name), c.decision
	}
	decode.remember(a.request.Session, w)
	r.start(&a.decode, &a.request, w, 0, q.now)
	if decode.readsCache && !c.unindexed {
		w.notePrompt(q.Prompt, q.now)
	}
	a.Row.DecodeIndex, a.Row.DecodeURL, a.Row.DecodeRank = w.Index, w.URL, w.Rank
}

// ReplaceDecode moves a request whose decode worker could not be reached to another.
func (r *Router) ReplaceDecode(a *Assignment, now time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	a.decode.end(now)
	if err := r.pools[Decode].outage(); err != nil {
		return err
	}
	r.startDecode(a, r.query(&r.pools[Decode], &a.request, make([]schema.Candidate, len(r.workers)), now))
	return nil
}

// PrefillDone notes that the prefill worker of a disaggregated cluster has answered, and takes the request off it.
func (r *Router) PrefillDone(a *Assignment, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a.Row.PrefillDoneAt = new(units.Unix(now))
	a.front.firstToken(now)
	a.front.end(now)
}

// FirstToken notes a request's first token, after which its prompt is no longer pending.
func (r *Router) FirstToken(a *Assignment, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a.Row.FirstTokenAt = new(units.Unix(now))
	if !a.decode.hasToken {
		a.countStream(1)
	}
	a.front.firstToken(now)
	a.decode.firstToken(now)
}

func (a *Assignment) countStream(change int) {
	if a.decode.worker != nil {
		a.prefill.streams += change
		a.decode.worker.streams += change
	}
}

// End takes a request off its workers, even if they have left since, and notes how it ended.
func (r *Router) End(a *Assignment, outcome schema.Outcome, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a.Row.Outcome, a.Row.DoneAt = outcome, units.Unix(now)
	if a.decode.hasToken {
		a.countStream(-1)
	}
	a.front.end(now)
	a.decode.end(now)
}
