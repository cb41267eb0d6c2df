// Package srr plays a trace at a session request rate: sessions arrive as a
// Poisson process, whatever the server does. It also searches for the highest
// rate that a server holds.
package srr

import (
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/load/workload"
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
		if !(rate > 0) || math.IsInf(rate, 1) {
			return
		}
		gaps, shuffles := rand.New(rand.NewPCG(uint64(seed), 1)), rand.New(rand.NewPCG(uint64(seed), 2))
		order := slices.Collect(t.Sessions())
		at := start.Seconds()
		for n := 0; ; n++ {
			if n%len(order) == 0 && !workload.Reveal(t).Sessionless {
				shuffles.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
			}
			// Past any window, yet short of overflow.
			at = min(at+gaps.ExpFloat64()/rate, 4*workload.MaxTime.Seconds())
			if !yield(replay.Arrival{N: n, At: time.Duration(at*1e6) * time.Microsecond, Session: order[n%len(order)]}) {
				return
			}
		}
	}
}
