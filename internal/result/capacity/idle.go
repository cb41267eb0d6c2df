package capacity

import (
	"github.com/turnload/turnload/internal/model/route"
)

// LeftIdle reports that a quarter or more of a trial's workers got no request. It then shows
// what the others hold, and more workers would change nothing. used is 0 if it is not known.
func LeftIdle(used int, workers float64) bool { return used > 0 && 4*float64(used) <= 3*workers }

// LeftIdle reports that of a trial in a search for workers.
func (t *Trial) LeftIdle() bool { return LeftIdle(t.WorkersUsed, t.Value) }

// failedIdle reports a failure that a lack of workers does not explain.
func (t *Trial) failedIdle() bool { return t.Verdict == Fail && t.LeftIdle() }

// Policy returns what routed the trials, if they started their own proxy.
func (s *Search) Policy() route.PolicyName {
	if cluster := s.First.Cluster; cluster != nil {
		return cluster.Routing.Policy
	}
	return ""
}

// FailedIdle returns the trial with the fewest workers of those that failed with some idle, if there is one.
func (s *Search) FailedIdle() (found *Trial) {
	for i := range s.Trials {
		if t := &s.Trials[i]; t.failedIdle() && (found == nil || t.Value < found.Value) {
			found = t
		}
	}
	return found
}

// DropUnsupportedEstimate is for the end of a search. The estimate adds workers for
// the busy stretches of the long run. It is dropped if trials with that many workers,
// or with idle ones, failed at least as often as they passed.
func (s *Search) DropUnsupportedEstimate() {
	if s.FailedIdle() == nil {
		return
	}
	lead := 0 // of passes over failures
	for _, t := range s.Trials {
		if t.LeftIdle() || s.Estimate != nil && t.Value >= *s.Estimate {
			lead += map[Verdict]int{Pass: 1, Fail: -1}[t.Verdict]
		}
	}
	if lead <= 0 {
		s.Estimate, s.Low, s.High = nil, nil, nil
	}
}
