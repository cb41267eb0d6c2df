package run

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/workload"
)

// assumedPrefillRate is the prompt tokens a second that a real worker is taken to compute.
const assumedPrefillRate = 10_000

// Estimate returns about how long the run takes, priming included. Under Virtual
// that is simulated time.
func (s Spec) Estimate() time.Duration {
	limit := s.MaxContext
	if s.BuiltIn() && limit == 0 {
		limit = s.Cluster.Simulator.MaxModelLen
	}
	s.FitContext(limit)
	return s.priming(limit).time + s.loadTime()
}

// loadTime estimates how long the clock runs, on a server as fast as the recorded one.
func (s *Spec) loadTime() time.Duration {
	if s.onePass() && (s.Length() == 0 || s.passTime() < s.Length()) {
		return s.passTime()
	}
	return s.Length()
}

// passTime estimates how long a replay of the whole trace takes.
func (s *Spec) passTime() time.Duration {
	totals := s.Workload.Totals()
	if slots := s.Concurrency; slots > 0 {
		return max(folder.Duration(min(totals.Life/float64(slots), 1e9)), s.Workload.LongestLife())
	}
	return totals.End
}

// A priming is what a warm start sends before the clock starts.
type priming struct {
	sessions, tokens int
	time             time.Duration
}

func (s *Spec) priming(contextLimit int) (p priming) {
	if s.checkHistory() != nil {
		return p // the run is refused
	}
	end := cmp.Or(s.Length(), workload.MaxTime)
	past, otherShards := s.underWay()
	seconds := 0.0
	for _, primer := range session.Primers(past, otherShards, end, contextLimit) {
		p.sessions++
		p.tokens += primer.Tokens()
		seconds += s.prefillSeconds(primer.Tokens())
	}
	workers := s.prefillWorkers()
	atOnce := min(workers, session.PrimersAtOnce(past, max(1, len(s.Endpoints)), workers), max(1, p.sessions))
	p.time = folder.Duration(min(seconds/float64(atOnce), 1e9))
	return p
}

// prefillSeconds estimates how long one worker takes for a prompt that it has not seen.
func (s *Spec) prefillSeconds(tokens int) float64 {
	if !s.BuiltIn() {
		return float64(tokens) / assumedPrefillRate
	}
	return s.Cluster.Simulator.ColdTTFT(tokens).Seconds()
}

// prefillWorkers returns how many workers are known to compute prompts.
func (s *Spec) prefillWorkers() int {
	if s.BuiltIn() {
		return (s.Cluster.Workers + s.Cluster.PrefillWorkers) * max(1, s.Cluster.Simulator.Ranks)
	} else if s.Cluster != nil {
		return s.Cluster.Workers + s.Cluster.PrefillWorkers
	}
	return max(1, len(s.Endpoints), len(s.Scrape))
}

// A schedule holds when the turns of a replay end by the trace's own timing, in order.
type schedule []time.Duration

func (s *Spec) schedule() (ends schedule) {
	for arrival := range s.arrivals {
		for turn := range arrival.Session.AllTurns() {
			if arrival.At+turn.Due >= 0 {
				ends = append(ends, arrival.At+turn.End)
			}
		}
	}
	slices.Sort(ends)
	return ends
}

// left estimates how long a replay goes on once so many of its turns are done.
// Requests are no measure of that: a trace may be idle for hours.
func (s schedule) left(done int, elapsed time.Duration) time.Duration {
	if done >= len(s) {
		return 0
	}
	reached := min(elapsed, s[done])
	left := (s[len(s)-1] - reached).Seconds()
	if reached > 0 {
		left *= elapsed.Seconds() / reached.Seconds() // a server that has fallen behind goes on doing so
	}
	return folder.Duration(min(left, 1e9))
}
