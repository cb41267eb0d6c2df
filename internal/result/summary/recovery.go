package summary

import (
	"cmp"
	"slices"

	"github.com/turnload/turnload/internal/result/folder"
)

const (
	// A request is slow if it failed, or its TTFT exceeds the usual p90 by this factor.
	slowFactor = 1.5
	// Trouble lasts while more than this share of the requests is slow. It is a
	// little over the tenth that may be slow in the best of times.
	slowShare = 0.125
	// FewestCalm is how many requests it takes to show the usual latency, or a return to it.
	FewestCalm = 20
)

// A TimedRequest left At some seconds after a surge or an outage. If it got no token its TTFT is infinite.
type TimedRequest struct{ At, TTFT float64 }

// IsSlow reports whether a time is well beyond the usual p90.
func IsSlow(time, usualP90 float64) bool { return time > slowFactor*usualP90 }

// Recovery returns the time that best parts requests into a slow beginning and
// a usual rest: that up to which the slow ones exceed slowShare by the most.
// Unlike the first quick request or the last slow one, no stray request moves it.
// It is nil unless the rest is long enough to be more than a lull, and its p90 is not slow.
func Recovery(requests []TimedRequest, usualP90 float64) *float64 {
	slices.SortFunc(requests, func(a, b TimedRequest) int { return cmp.Compare(a.At, b.At) })
	excess, most := 0.0, 0.0
	rest, slowInRest := requests, 0
	for i, r := range requests {
		excess -= slowShare
		if IsSlow(r.TTFT, usualP90) {
			excess++
			slowInRest++
		}
		if excess > most {
			most, rest, slowInRest = excess, requests[i+1:], 0
		}
	}
	switch {
	case len(rest) < max(FewestCalm, len(requests)/4) || 10*slowInRest > len(rest):
		return nil
	case len(rest) == len(requests):
		return new(0.0)
	}
	return new(folder.Duration(rest[0].At).Seconds())
}
