package engine

import (
	"slices"
	"time"
)

// timeSteps sets the ends of so many steps in a row, of which the scheduled one is the first.
func (e *Engine) timeSteps(count int) {
	s := &e.step
	s.Ends = slices.Grow(s.Ends[:0], count)[:count]
	e.StepCost.StepTimes(s.Work, e.Layout, s.Ends)
	e.SetTimes(s.Ends)
}

// SetTimes says how long the scheduled step takes, and each that is joined to it, of which there
// are no more than is Joinable. It is for an engine that waits for others, even with no Work of its own.
func (e *Engine) SetTimes(durations []time.Duration) {
	s := &e.step
	s.Duration, s.Ends = durations[0], s.Ends[:0]
	end := s.Start
	for _, duration := range durations {
		end += duration
		s.Ends = append(s.Ends, end)
	}
	if len(s.Ends) > 1 {
		e.Interrupt(e.nextChange())
	}
}

// Complete ends the scheduled step. It returns the requests that got tokens
// from it, and from each joined step, in a slice that is valid until the next call.
func (e *Engine) Complete() []*Request {
	e.releaseEnding()
	joined := len(e.step.Ends) - 1
	for i := range e.step.Work {
		w := &e.step.Work[i]
		if r := w.Request; joined > 0 && r.state == running {
			slots := e.slotsAfter(r, joined)
			tokens := e.accept(w, joined)
			r.computed += tokens
			r.Generated += tokens
			e.grow(r, slots)
			e.scheduler.decoded(r, r.computed+1)
		}
	}
	e.advanced = e.advanced[:0]
	for i := range e.step.Work {
		w := &e.step.Work[i]
		r := w.Request
		if r.state != running || !e.advance(w) {
			continue
		}
		e.advanced = append(e.advanced, r)
		if r.Finished() {
			e.finish(r)
		}
	}
	e.running = slices.DeleteFunc(e.running, (*Request).Finished)
	return e.advanced
}

// advance applies the last step's work to its request, and reports whether that got tokens.
func (e *Engine) advance(w *Work) bool {
	r := w.Request
	if r.Generated == 0 && w.Context+w.Tokens >= r.Prompt {
		e.startDrafting(r)
	}
	if w.Prefill {
		r.computed += w.Tokens
		if r.midPrefill = r.computed < r.length(); r.midPrefill {
			return false
		}
		r.Generated, r.rejected = r.Generated+1, 0
		return true
	}
	tokens, left := e.accept(w, 1), r.MaxTokens-r.Generated
	r.overruns = 1 < left && left <= tokens
	r.Generated, r.midPrefill = min(r.Generated+tokens, r.MaxTokens), false
	r.computed = min(r.computed+tokens, r.length())
	if tokens > 1 {
		e.scheduler.decoded(r, r.computed)
	}
	return true
}

func (e *Engine) finish(r *Request) {
	e.scheduler.finished(r)
	switch {
	case r.Role == Export:
		r.state = held
		e.keepForExport(r)
	case e.config.Async:
		r.state = ending
		e.ending = append(e.ending, r)
	default:
		e.releaseBlocks(r)
		r.state = gone
	}
}

func (e *Engine) releaseEnding() {
	for _, r := range e.ending {
		e.releaseBlocks(r)
		r.state = gone
	}
	e.ending = nil
}
