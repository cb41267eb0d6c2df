// Package srr plays a trace at a session request rate: sessions arrive as a
// Poisson process, whatever the server does. It also searches for the highest
// rate that a server holds.
package srr

import (
	"iter"
	"time"

	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/replay"
	"github.com/turnload/turnload/trace"
)

// Arrivals yields sessions without end, rate a second on average, from time 0 on.
// Each pass through the trace is shuffled, unless the trace has no sessions but
// only rows. The seed fixes the times and the order, and the order is
// the same at any rate. A rate that is not positive and finite yields nothing.
func Arrivals(t *trace.Trace, rate float64, seed int64) iter.Seq[replay.Arrival] {
	return poisson(false, t, rate, seed)
}

// WarmArrivals is Arrivals begun as long ago as the longest session lives, so
// that a run is at its long-run load from the first second. Agent sessions can
// last hours, and the first minutes of a cold start carry a fraction of that load.
func WarmArrivals(t *trace.Trace, rate float64, seed int64) iter.Seq[replay.Arrival] {
	return poisson(true, t, rate, seed)
}

func poisson(warm bool, t *trace.Trace, rate float64, seed int64) iter.Seq[replay.Arrival] {
	if t == nil || workload.Reveal(t) == nil {
		return replay.Recorded(t) // for the player to refuse
	}
	var start time.Duration
	if warm {
		start = -workload.Reveal(t).LongestLife()
	}
	return func(yield func(replay.Arrival) bool) {
		// A session is the same pointer in every pass.
		public := make(map[*workload.Session]*trace.Session)
		for session := range t.Sessions() {
			public[workload.Reveal(session)] = session
		}
		for a := range workload.Reveal(t).Poisson(start, rate, seed) {
			if !yield(replay.Arrival{N: a.N, At: a.At, Session: public[a.Session]}) {
				return
			}
		}
	}
}
