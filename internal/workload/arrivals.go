package workload

import (
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// An Arrival is a top-level session that starts at some time. N numbers the arrivals from 0.
type Arrival struct {
	N       int
	At      time.Duration
	Session *Session
}

// Poisson yields arrivals without end, rate a second on average, from start on.
// It is srr.Arrivals, which says more.
func (t *Trace) Poisson(start time.Duration, rate float64, seed int64) iter.Seq[Arrival] {
	return func(yield func(Arrival) bool) {
		if !(rate > 0) || math.IsInf(rate, 1) {
			return
		}
		gaps, shuffles := rand.New(rand.NewPCG(uint64(seed), 1)), rand.New(rand.NewPCG(uint64(seed), 2))
		order := slices.Clone(t.Sessions)
		at := start.Seconds()
		for n := 0; ; n++ {
			if n%len(order) == 0 && !t.Sessionless {
				shuffles.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
			}
			// Past any window, yet short of overflow.
			at = min(at+gaps.ExpFloat64()/rate, 4*MaxTime.Seconds())
			if !yield(Arrival{N: n, At: time.Duration(at*1e6) * time.Microsecond, Session: order[n%len(order)]}) {
				return
			}
		}
	}
}
