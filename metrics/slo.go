package metrics

import (
	"math"

	"github.com/turnload/turnload/internal/stats"
)

// An SLO is the latency that a request may take, in seconds. A field of 0 sets no limit.
type SLO struct {
	TTFTS float64 `json:"ttft_s"`
	// PrefillRate, in tokens a second, adds a prompt's length over it to TTFTS.
	PrefillRate float64 `json:"prefill_rate"`
	TPOTS       float64 `json:"tpot_s"`
	LatencyS    float64 `json:"latency_s"`
}

// Met reports whether a request is shown to have succeeded within every limit, counted from
// its turn's first attempt. Where its TTFT or TPOT is unknown, the most that its latency allows stands in.
func (s SLO) Met(r *Record) bool {
	firstToken := s.TTFTS
	if s.PrefillRate > 0 {
		firstToken += float64(r.InputTokens()) / s.PrefillRate
	}
	latency := stats.Or(r.LatencyS, math.Inf(1))
	longestTPOT := 0.0 // a single token has none
	if gaps := r.OutputTokens() - 1; gaps > 0 {
		longestTPOT = latency / float64(gaps)
	}
	within := func(value, limit float64) bool { return limit == 0 || value <= limit }
	return r.Status == StatusOK && within(r.SinceFirstAttemptS+stats.Or(r.TTFTS, latency), firstToken) &&
		within(stats.Or(r.TPOTS, longestTPOT), s.TPOTS) && within(r.SinceFirstAttemptS+latency, s.LatencyS)
}
