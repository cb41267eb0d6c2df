package engine

import (
	"slices"
	"time"
)

// mostStretched bounds the steps that are worked out ahead, perhaps in vain.
const mostStretched = 1024

// Stretch joins to the step that was just scheduled those after it in which
// nothing changes: the same requests decode, none ends before the last of them,
// the pool has room, and no other can start. Complete then ends them all at once,
// with the result that they would have had one by one. Add and Interrupt may
// bring the step's End forward again.
func (e *Engine) Stretch() {
	if count := e.Joinable(); count > 1 {
		e.timeSteps(count)
	}
}

// Joinable returns how many steps Stretch would time, with the scheduled one.
func (e *Engine) Joinable() int {
	s := &e.step
	if s.Prefills || len(s.Work) < len(e.running) || len(s.Preempted)+len(s.Failed)+len(e.ending) > 0 || e.mayAdmitSoon() {
		return 1
	}
	change := e.nextChange()
	if change <= s.End() {
		return 1
	}
	count := mostStretched
	for i := range s.Work {
		w := &s.Work[i]
		if w.Request.Generated == 0 || w.Tokens <= e.config.Drafts || (w.Tokens > 1 && !w.drafted()) {
			return 1 // its first token is a change, and without all drafts it has another pace
		}
		count = min(count, e.stepsLeft(w.Request))
	}
	for count > 1 && !e.hasRoomFor(count) {
		count /= 2
	}
	// Steps grow longer with their contexts, so no more than these start before the change.
	return int(min(time.Duration(count), (change-s.Start)/s.Duration+1))
}

// hasRoomFor reports whether every running request can take so many steps, which are more than one.
func (e *Engine) hasRoomFor(steps int) bool {
	free := e.scheduler.spareBlocks()
	if free >= len(e.running)*e.config.mostGrowth(steps*(1+e.config.Drafts)+e.config.Drafts) {
		return true
	}
	for _, r := range e.running {
		free -= e.lacks(r, e.slotsAfter(r, steps-1))
	}
	return free >= 0
}

// stretchedBlocks returns the blocks that the joined steps have needed by now. Only Complete takes them from the pool.
func (e *Engine) stretchedBlocks(now time.Duration) (blocks int) {
	s := &e.step
	if len(s.Ends) < 2 {
		return 0
	}
	started, _ := slices.BinarySearch(s.Ends[:len(s.Ends)-1], now)
	if started == 0 {
		return 0
	}
	for _, r := range e.running {
		blocks += e.lacks(r, e.slotsAfter(r, started))
	}
	return blocks
}

// Interrupt drops the stretched steps that start at or after now. The driver
// calls it before it removes a request, which may let another start.
func (e *Engine) Interrupt(now time.Duration) {
	s := &e.step
	running, _ := slices.BinarySearch(s.Ends, now)
	s.Ends = s.Ends[:min(running+1, len(s.Ends))]
}
