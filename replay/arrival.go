package replay

import (
	"iter"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/trace"
)

// An Arrival is a top-level session, with its subagents, that starts at some time.
// The arrivals of a run come from one trace, in the order of N and of At.
type Arrival struct {
	// N numbers the arrivals from 0. It makes the session's id and picks its
	// endpoint. Divided by the trace's number of sessions it gives the pass, and
	// each pass is a fresh copy of the trace that shares only its system prompt.
	N int
	// At counts from the start of the run. A session that arrived before that
	// joins at the turn which its recorded times have brought it to.
	At time.Duration
	// Session is nil only in the one arrival that a nil or zero Trace yields,
	// which Player.Run refuses.
	Session *trace.Session
}

// Recorded yields each session of a trace once, at its recorded time.
func Recorded(t *trace.Trace) iter.Seq[Arrival] { return inOrder(t, (*workload.Trace).Recorded) }

// Cycled yields the sessions of a trace in their recorded order, again and again
// and all at time 0, for a Player with a Concurrency and a steady window.
func Cycled(t *trace.Trace) iter.Seq[Arrival] { return inOrder(t, (*workload.Trace).Cycled) }

// inOrder gives public sessions to arrivals that keep the trace's order. A session is the same pointer in every pass.
func inOrder(t *trace.Trace, arrivals func(*workload.Trace) iter.Seq[workload.Arrival]) iter.Seq[Arrival] {
	if t == nil || workload.Reveal(t) == nil {
		return slices.Values([]Arrival{{}})
	}
	sessions := slices.Collect(t.Sessions())
	return func(yield func(Arrival) bool) {
		for a := range arrivals(workload.Reveal(t)) {
			if !yield(Arrival{a.N, a.At, sessions[a.N%len(sessions)]}) {
				return
			}
		}
	}
}

// Shard yields the arrivals whose number is index modulo count. With the same
// Salt and StartAt, the players of all shards together send what one would.
// An index that is not from 0 to count−1 yields nothing.
func Shard(arrivals iter.Seq[Arrival], index, count int) iter.Seq[Arrival] {
	return func(yield func(Arrival) bool) {
		if index < 0 || index >= count {
			return
		}
		for arrival := range arrivals {
			if arrival.N%count == index && !yield(arrival) {
				return
			}
		}
	}
}
