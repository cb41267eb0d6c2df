package run

import (
	"fmt"
	"time"

	"github.com/turnload/turnload/internal/units"
)

// heldKV is the share of its KV pool that a worker may use and still be idle.
const heldKV = 0.05

// A reading is what a worker's gauges say. One that it lacks is 0.
type reading struct{ requests, kvUsage float64 }

// A gaugeWatch follows one worker's gauges between runs. They may stand still
// for good: a router can lose count of cancelled requests, and a decode worker
// can keep their blocks.
type gaugeWatch struct {
	last  reading
	since time.Time // when the gauges came to stand at last
	// accepted is what was waited for in vain, and is not waited for again.
	accepted reading
}

// observe returns what is amiss with a reading, or "", and whether to wait for
// it: while the gauges move, and until they have stood still for some patience.
func (w *gaugeWatch) observe(r reading, now time.Time, patience time.Duration) (amiss string, wait bool) {
	if w.since.IsZero() {
		w.accepted.kvUsage = r.kvUsage // no run of ours has left it
	}
	if r != w.last || w.since.IsZero() {
		w.last, w.since = r, now
	}
	w.accepted = reading{min(w.accepted.requests, r.requests), min(w.accepted.kvUsage, r.kvUsage)}
	still := now.Sub(w.since)
	wait = (r.requests > w.accepted.requests && still < patience) || (r.kvUsage > w.accepted.kvUsage+heldKV && still < poolPatience*patience)
	if !wait {
		w.accepted = r
	}
	switch {
	case r.requests > 0:
		amiss = fmt.Sprintf("has %g requests", r.requests)
	case r.kvUsage > heldKV:
		amiss = "holds " + units.Percent(r.kvUsage) + " of its KV pool with nothing running"
	}
	return amiss, wait
}
