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
	// UnderWay marks a warm-start session: it joins the run at the turn that it
	// has reached, and is primed first. Such arrivals come before all others,
	// and must be no more than a run's concurrency.
	UnderWay bool
	// Copy, from 1, tells apart sessions under way that play the same Session
	// outside the passes through the trace. It must not rise from one to the next.
	Copy int
}

// Recorded yields each session once, at its recorded time.
func (t *Trace) Recorded() iter.Seq[Arrival] {
	return func(yield func(Arrival) bool) {
		for n, session := range t.Sessions {
			if !yield(Arrival{N: n, At: session.Start, Session: session, UnderWay: session.HasPast()}) {
				return
			}
		}
	}
}

// Cycled yields the sessions in their recorded order, again and again, all at time 0.
func (t *Trace) Cycled() iter.Seq[Arrival] {
	return func(yield func(Arrival) bool) {
		for n := 0; yield(Arrival{N: n, Session: t.Sessions[n%len(t.Sessions)]}); n++ {
		}
	}
}

// Poisson yields arrivals without end, rate a second on average, from start on.
// Those before time 0 are under way. srr.Arrivals says more.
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
			due := time.Duration(at*1e6) * time.Microsecond
			if !yield(Arrival{N: n, At: due, Session: order[n%len(order)], UnderWay: due < 0}) {
				return
			}
		}
	}
}
