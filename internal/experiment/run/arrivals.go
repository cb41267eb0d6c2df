package run

import (
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/workload"
)

// arrivals yields this shard's part of the run's arrivals.
func (s *Spec) arrivals(yield func(workload.Arrival) bool) {
	for arrival := range s.wholeArrivals {
		if s.plays(arrival) && !yield(arrival) {
			return
		}
	}
}

func (s *Spec) plays(a workload.Arrival) bool {
	return s.Shard == nil || a.N%s.Shard.Count == s.Shard.Index
}

// underWay returns the sessions that a warm start joins, in this shard and in the others.
func (s *Spec) underWay() (own, others []workload.Arrival) {
	for arrival := range s.wholeArrivals {
		if !arrival.UnderWay {
			break
		} else if s.plays(arrival) {
			own = append(own, arrival)
		} else {
			others = append(others, arrival)
		}
	}
	return own, others
}

// wholeArrivals yields the arrivals of all shards.
func (s *Spec) wholeArrivals(yield func(workload.Arrival) bool) {
	draws := rand.New(rand.NewPCG(uint64(s.Seed), 3))
	var occupants []workload.Arrival
	if s.WarmStart && s.cycles() {
		occupants = slotOccupants(s.Workload, s.Concurrency, draws)
	}
	for arrival := range s.drawArrivals() {
		switch n := arrival.N; {
		case n < len(occupants):
			arrival, arrival.N = occupants[n], n
		case s.Rate == 0 && s.WarmStart && n < s.Concurrency:
			arrival.At, arrival.UnderWay = -workload.Scale(lastDue(arrival.Session), draws.Float64()), true
		}
		if !yield(arrival) {
			return
		}
	}
}

func (s *Spec) drawArrivals() iter.Seq[workload.Arrival] {
	switch {
	case len(s.Stages) > 0:
		return retime(s.Workload.Poisson(0, 1, s.Seed), s.rateChanges())
	case s.Rate > 0 && s.WarmStart:
		return s.Workload.Poisson(-s.Workload.LongestLife(), s.Rate, s.Seed)
	case s.Rate > 0:
		return s.Workload.Poisson(0, s.Rate, s.Seed)
	case s.cycles():
		return s.Workload.Cycled()
	}
	return s.Workload.Recorded()
}

// slotOccupants draws what holds each slot at some moment of a long run. A session is
// met the more often the longer it lives, so the trace's lives are laid end to end, and
// each slot gets a random point in its own stretch. It returns nil if no session lasts.
func slotOccupants(w *workload.Trace, slots int, draws *rand.Rand) (occupants []workload.Arrival) {
	ends := make([]float64, len(w.Sessions)+1)
	for i, tree := range w.Sessions {
		ends[i+1] = ends[i] + lastDue(tree).Seconds()
	}
	total := ends[len(w.Sessions)]
	if total == 0 {
		return nil
	}
	copies := make([]int, len(w.Sessions))
	for slot := range slots {
		point := total * (float64(slot) + draws.Float64()) / float64(slots)
		i, _ := slices.BinarySearch(ends[1:len(w.Sessions)], point)
		copies[i]++
		age := min(folder.Duration(point-ends[i]), lastDue(w.Sessions[i]))
		occupants = append(occupants, workload.Arrival{At: -age, Session: w.Sessions[i], UnderWay: true, Copy: copies[i]})
	}
	slices.SortStableFunc(occupants, func(a, b workload.Arrival) int { return b.Copy - a.Copy })
	return occupants
}

// lastDue returns how far through a session tree can be and still have a turn to send.
func lastDue(tree *workload.Session) (last time.Duration) {
	for turn := range tree.AllTurns() {
		last = max(last, turn.Due)
	}
	return last
}

// A rateChange gives the sessions a second from some time on.
type rateChange struct {
	at   time.Duration
	rate float64
}

// rateChanges describes Poisson arrivals from their beginning. The warmup, and the
// past of a warm start, have the rate of the first stage.
func (s *Spec) rateChanges() []rateChange {
	changes := []rateChange{{rate: s.Rate}}
	if s.WarmStart {
		changes[0].at = -s.Workload.LongestLife()
	}
	at := s.Windows().Warmup
	for i, stage := range s.Stages {
		if i == 0 {
			changes[0].rate = stage.Rate
		}
		changes = append(changes, rateChange{at, stage.Rate})
		at += folder.Duration(stage.DurationS)
	}
	return changes
}

// retime turns Poisson arrivals of one a second into those of a rate that
// changes: each comes when as many are expected as seconds had passed.
func retime(arrivals iter.Seq[workload.Arrival], changes []rateChange) iter.Seq[workload.Arrival] {
	return func(yield func(workload.Arrival) bool) {
		i, expected := 0, 0.0 // by the time of change i
		for arrival := range arrivals {
			for ; i+1 < len(changes); i++ {
				next := expected + changes[i].rate*(changes[i+1].at-changes[i].at).Seconds()
				if arrival.At.Seconds() < next {
					break
				}
				expected = next
			}
			seconds := workload.MaxTime.Seconds()
			if changes[i].rate > 0 {
				seconds = min(seconds, (arrival.At.Seconds()-expected)/changes[i].rate)
			}
			arrival.At = changes[i].at + folder.Duration(seconds)
			arrival.UnderWay = arrival.At < 0
			if !yield(arrival) {
				return
			}
		}
	}
}

// expectedLive returns the sessions, of all shards, that Poisson arrivals leave
// alive at a time by the trace's own timing.
func (s *Spec) expectedLive(at time.Duration) (live float64) {
	previous := 0.0
	for _, change := range s.rateChanges() {
		live += (change.rate - previous) * s.Workload.LiveSessions(max(0, at-change.at))
		previous = change.rate
	}
	return live
}
