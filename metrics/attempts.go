package metrics

import (
	"math"

	"github.com/turnload/turnload/internal/stats"
)

// IsRetry reports a request that is not its turn's first attempt.
func (r *Record) IsRetry() bool { return r.Attempt > 1 }

// TurnStartUnix returns when the turn's first attempt left, or when a skipped turn was due.
func (r *Record) TurnStartUnix() float64 {
	dispatch := stats.Or(r.DispatchUnix, r.DueUnix)
	if r.SinceFirstAttemptS == 0 {
		return dispatch
	}
	return toMicrosecond(dispatch - r.SinceFirstAttemptS)
}

// TurnTTFTS is TTFTS counted from the turn's first attempt. An agent discards what a failed attempt streamed.
func (r *Record) TurnTTFTS() *float64 { return r.fromFirstAttempt(r.TTFTS) }

// TurnLatencyS is LatencyS counted from the turn's first attempt.
func (r *Record) TurnLatencyS() *float64 { return r.fromFirstAttempt(r.LatencyS) }

func (r *Record) fromFirstAttempt(seconds *float64) *float64 {
	if seconds == nil || r.SinceFirstAttemptS == 0 {
		return seconds
	}
	return new(toMicrosecond(r.SinceFirstAttemptS + *seconds))
}

// toMicrosecond drops the stray digits of a sum. Unix seconds in a float64 are good to a quarter of a microsecond.
func toMicrosecond(seconds float64) float64 { return math.Round(seconds*1e6) / 1e6 }
