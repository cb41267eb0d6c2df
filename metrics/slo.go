package metrics

import "github.com/turnload/turnload/internal/stats"

// An SLO is the latency that a request may take, in seconds. A field of 0 sets no limit.
type SLO struct {
	TTFTS float64 `json:"ttft_s"`
	// PrefillRate, in tokens a second, adds a prompt's length over it to TTFTS.
	PrefillRate float64 `json:"prefill_rate"`
	TPOTS       float64 `json:"tpot_s"`
	LatencyS    float64 `json:"latency_s"`
}

// Met reports whether a request succeeded within every limit.
func (s SLO) Met(r *Record) bool {
	firstToken := s.TTFTS
	if s.PrefillRate > 0 {
		firstToken += float64(r.InputTokens()) / s.PrefillRate
	}
	latency := stats.Or(r.LatencyS, 0)
	within := func(value, limit float64) bool { return limit == 0 || value <= limit }
	// A reply whose tokens all lack text has no TTFT; its latency bounds that.
	return r.Status == StatusOK && within(stats.Or(r.TTFTS, latency), firstToken) &&
		within(stats.Or(r.TPOTS, 0), s.TPOTS) && within(latency, s.LatencyS)
}
