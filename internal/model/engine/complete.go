package engine

import "slices"

// timeSteps sets the ends of so many steps in a row, of which the scheduled one is the first.
func (e *Engine) timeSteps(count int) {
	s := &e.step
	s.Ends = slices.Grow(s.Ends[:0], count)[:count]
	e.StepCost.StepTimes(s.Work, e.Layout, s.Ends)
	end := s.Start
	for i, duration := range s.Ends {
		end += duration
		s.Ends[i] = end
	}
}

// Complete ends the scheduled step. It returns the requests that got a token
// from it, and from each joined step, in a slice that is valid until the next call.
func (e *Engine) Complete() []*Request {
	e.releaseEnding()
	joined := len(e.step.Ends) - 1
	for _, w := range e.step.Work {
		if r := w.Request; joined > 0 && r.state == running {
			r.computed += joined
			r.Generated += joined
			e.grow(r, r.computed+1)
			e.scheduler.decoded(r, r.computed+1)
		}
	}
	e.advanced = e.advanced[:0]
	for _, w := range e.step.Work {
		r := w.Request
		if r.state != running {
			continue
		}
		r.computed += w.Tokens
		if r.computed < r.length() {
			continue
		}
		r.Generated++
		e.advanced = append(e.advanced, r)
		if r.Finished() {
			e.finish(r)
		}
	}
	e.running = slices.DeleteFunc(e.running, (*Request).Finished)
	return e.advanced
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
