package virtual

import (
	"time"

	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/model/engine"
)

// A worker runs one engine on a timer.
type simEngine struct {
	cluster *Cluster
	engine  *engine.Engine
	timer   *clock.Timer
	step    *engine.Step // under way, or nil
	legs    map[*engine.Request]*leg
	stats   stats
	log     *workerLog // nil without full logs
}

// A leg is a request's time on one worker. A split request has two.
type leg struct {
	worker  *simEngine
	request *engine.Request
	// onTokens is called with the times of new tokens, and must not wait.
	onTokens func(times []time.Duration)
	// ended is notified when the request has finished or failed.
	ended      clock.Signal
	failed     bool
	firstToken time.Duration
}

func newWorker(c *Cluster, e *engine.Engine) *simEngine {
	w := &simEngine{cluster: c, engine: e, legs: make(map[*engine.Request]*leg)}
	w.timer = c.clock.NewTimer(w.advance)
	return w
}

// add queues a leg, which the caller must remove in the end.
func (w *simEngine) add(l *leg) {
	l.worker, l.request.Arrival = w, w.cluster.now()
	w.legs[l.request] = l
	w.engine.Add(l.request)
	w.wake()
}

// remove aborts a leg unless it has ended, and frees what it still holds. Doing so twice is harmless.
func (l *leg) remove() {
	w, r := l.worker, l.request
	delete(w.legs, r)
	if r.Gone() {
		return
	}
	w.engine.Interrupt(w.cluster.now())
	w.engine.Remove(r)
	w.wake()
}

// wake has the engine look at a change as soon as it can.
func (w *simEngine) wake() {
	at := w.cluster.now()
	if w.step != nil {
		at = w.step.End()
	}
	w.timer.Set(w.cluster.origin.Add(at))
}

// advance ends the step under way, if any, and starts the next.
func (w *simEngine) advance() {
	if w.step != nil {
		w.complete()
	}
	now := w.cluster.now()
	step := w.engine.Schedule(now)
	for _, r := range step.Failed {
		w.legs[r].failed = true
		w.legs[r].ended.Notify()
	}
	if w.log != nil {
		w.log.step(w, step)
	} else if len(step.Work) > 0 {
		w.engine.Stretch()
	}
	if len(step.Work) > 0 {
		w.step = step
		w.wake()
	} else if next := w.engine.Next(now); next != engine.Never {
		w.timer.Set(w.cluster.origin.Add(next))
	}
}

func (w *simEngine) complete() {
	times := w.step.Ends
	w.step = nil
	for _, r := range w.engine.Complete() {
		l := w.legs[r]
		if r.Generated == 1 {
			l.firstToken = times[0]
			w.stats.countFirstToken(r, l.firstToken)
		}
		l.onTokens(times)
		if r.Finished() {
			w.stats.countFinished(r, l.firstToken)
			l.ended.Notify()
		}
	}
}
