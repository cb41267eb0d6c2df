package engine

import (
	"slices"
	"time"
)

// Gauges returns the Status as vLLM's metrics would show it, at a time that is not before the engine's last change.
// The driver says whether the scheduled step is still under way.
//
// vLLM's scheduler takes in requests between steps, so one that is scheduled at
// its first chance never shows as waiting. Routers weigh even one that does.
func (e *Engine) Gauges(now time.Duration, stepping bool) Status {
	status, decided := e.Status(), now-1
	if s := &e.step; stepping {
		over, _ := slices.BinarySearch(s.Ends[:len(s.Ends)-1], now) // of the joined steps
		decided = e.decidedAfter(over)
		status.FreeBlocks -= e.stretchedBlocks(now)
	}
	status.Waiting = e.Waiting(decided)
	return status
}

// Waiting counts the requests that wait for their turn or their KV. One that had not reached the queue by that time does not.
func (e *Engine) Waiting(by time.Duration) int { return e.queued(by) + len(e.loading) }

// decidedAfter returns when the step that follows so many of the joined ones would have been decided.
func (e *Engine) decidedAfter(steps int) time.Duration {
	switch s := &e.step; {
	case steps == 0:
		return e.decided
	case !e.config.Async:
		return s.Ends[steps-1]
	case steps == 1:
		return s.Start
	default:
		return s.Ends[steps-2]
	}
}
