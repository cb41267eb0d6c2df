package engine

import (
	"slices"
	"time"
)

// A scheduler is what one kind of engine does in its own way.
type scheduler interface {
	// schedule replaces the engine's last step with the one that starts at now, but for its times.
	schedule(now time.Duration)
	// spareBlocks returns how many blocks joined steps may take.
	spareBlocks() int
	// decoded is told that joined steps or accepted drafts have given r the KV of so many tokens.
	decoded(r *Request, length int)
	// finished is told of a request whose reply is whole, while it still has its blocks.
	finished(r *Request)
}

// A Step is what one call of Schedule decided. It is valid until the next.
type Step struct {
	Work      []Work // empty if there is nothing to compute
	Prefills  bool   // some of the work is a prefill
	Start     time.Duration
	Duration  time.Duration   // without any steps that Stretch joined
	Ends      []time.Duration // its end, and those of the joined steps
	Preempted []*Request
	Failed    []*Request // could not be loaded from the store, and are gone
}

// End returns when to call Complete.
func (s *Step) End() time.Duration { return s.Ends[len(s.Ends)-1] }

// lastStart returns when the last of the joined steps starts.
func (s *Step) lastStart() time.Duration {
	if len(s.Ends) > 1 {
		return s.Ends[len(s.Ends)-2]
	}
	return s.Start
}

// Work is one request's part in a Step.
type Work struct {
	Request      *Request
	Context      int // tokens whose KV it has before the step
	Tokens       int // that the step computes, with any drafts
	Prefill      bool
	New, Resumed bool

	slots  int // tokens for which it needs blocks, under SGLang
	pooled int // of a prefill: its tokens that the pool had cached before
}

// Schedule decides the step that starts at now.
func (e *Engine) Schedule(now time.Duration) *Step {
	s := &e.step
	e.scheduler.schedule(now)
	if len(s.Work) > 0 {
		e.timeSteps(1)
	}
	return s
}

// beginStep empties the step. One that overlaps the last was decided when that one started.
func (e *Engine) beginStep(now time.Duration, overlaps bool) {
	s := &e.step
	e.decided = now
	if overlaps {
		e.decided = s.lastStart()
	}
	*s = Step{Work: s.Work[:0], Start: now, Ends: s.Ends[:0]}
}

// notePrefill follows once a prefill of the step has its blocks.
func (e *Engine) notePrefill(w *Work) {
	r, end := w.Request, w.Context+w.Tokens
	_, w.pooled = e.pool.match(r.content, r.lastNode, end)
	e.step.Prefills = true
	e.keepCheckpoints(r, end)
	e.offloadCheckpoints(r, w.Context, end)
}

// queued returns how many of the waiting requests had reached the queue by a time.
func (e *Engine) queued(by time.Duration) int {
	count := len(e.waiting)
	for count > 0 && e.waiting[count-1].Queued > by {
		count--
	}
	return count
}

// start has an admitted request run from this step on.
func (e *Engine) start(r *Request) {
	r.state = running
	if !r.preempted {
		r.Cached, r.Started = r.computed, e.step.Start
	}
	e.running = append(e.running, r)
}

// preempt takes a running request's blocks, and has it wait at a place in the queue.
func (e *Engine) preempt(r *Request, place int) {
	e.Remove(r)
	r.state, r.preempted = waiting, true
	e.waiting = slices.Insert(e.waiting, place, r)
	e.step.Preempted = append(e.step.Preempted, r)
	e.totals.Preemptions++
}

// revoke undoes the admission of a request that cannot start after all. The totals are those from before.
func (e *Engine) revoke(r *Request, totals Totals) {
	e.releaseBlocks(r)
	e.totals = totals
}

func pop(queue *[]*Request) *Request {
	r := (*queue)[0]
	(*queue)[0], *queue = nil, (*queue)[1:]
	return r
}
