package virtual

import (
	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/schema"
)

// A rank runs one worker on a timer.
type rank struct {
	*worker.Worker
	timer       *clock.Timer
	logSnapshot func(schema.Snapshot) // nil without full logs
}

func (c *Cluster) newRank(w *worker.Worker) *rank {
	r := &rank{Worker: w}
	w.Stretch = true
	r.timer = c.clock.NewTimer(func() {
		w.Complete()
		w.Schedule()
		r.setTimer()
	})
	if c.options.Dir != "" && c.options.FullLogs {
		r.logSnapshot = c.logs.Attach(w)
	}
	return r
}

// setTimer follows every change to the worker.
func (r *rank) setTimer() {
	if due := r.Due(); due != engine.Never {
		r.timer.Set(r.Origin.Add(due))
	} else {
		r.timer.Stop()
	}
}
