package reuse

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/workload"
)

// Options say which caches a Report describes, and under what load.
type Options struct {
	// Rate, unless 0, lets sessions arrive at random, so many a second, in place of their recorded times.
	Rate float64
	Seed int64
	// MaxThink, unless 0, caps every wait between turns.
	MaxThink time.Duration
	// Sizes are in tokens. Without any, the report has a range that suits the trace.
	Sizes         []int64
	TTLs          []time.Duration
	BytesPerToken int
}

// A Report gives the hit ratio by cache size and by time to live.
type Report struct {
	IdealHitRatio float64 `json:"ideal_hit_ratio"`
	// Enough is the smallest cache within a point of the ideal.
	Enough        Size     `json:"enough"`
	BySize        []Size   `json:"by_size"`
	ByTTL         []TTL    `json:"by_ttl"`
	BytesPerToken int      `json:"kv_bytes_per_token"`
	Notes         []string `json:"notes"`
}

// A Size is a cache of some capacity.
type Size struct {
	Tokens   int64   `json:"tokens"`
	Bytes    int64   `json:"bytes"`
	HitRatio float64 `json:"hit_ratio"`
}

// A TTL is a cache that keeps a block for some time after its last use.
type TTL struct {
	Seconds  float64 `json:"ttl_s"`
	HitRatio float64 `json:"hit_ratio"`
}

// NewReport measures a trace.
func NewReport(t *workload.Trace, o Options) (Report, error) {
	t, err := workload.Transform{MaxThink: o.MaxThink}.Apply(t)
	if err != nil {
		return Report{}, err
	}
	requests, err := requestsOf(t, o.Rate, o.Seed)
	if err != nil {
		return Report{}, err
	}
	curve := Measure(t, requests)
	at := func(tokens int64) Size { return Size{tokens, tokens * int64(o.BytesPerToken), curve.BySize(tokens)} }
	r := Report{IdealHitRatio: curve.Ideal(), Enough: at(curve.SizeWithin(0.01)), BytesPerToken: o.BytesPerToken, Notes: append([]string{}, t.Notes...)}
	if len(o.Sizes) == 0 {
		o.Sizes = roundSizes(r.Enough.Tokens)
	}
	for _, tokens := range o.Sizes {
		r.BySize = append(r.BySize, at(tokens))
	}
	for _, ttl := range o.TTLs {
		r.ByTTL = append(r.ByTTL, TTL{ttl.Seconds(), curve.ByTTL(ttl)})
	}
	return r, nil
}

// roundSizes returns up to nine sizes of the form 1, 2 or 5 and zeros, the last two above enough.
func roundSizes(enough int64) (sizes []int64) {
	for power := int64(100); ; power *= 10 {
		for _, size := range []int64{power, 2 * power, 5 * power} {
			sizes = append(sizes, size)
			if len(sizes) >= 2 && sizes[len(sizes)-2] > enough {
				return sizes[max(0, len(sizes)-9):]
			}
		}
	}
}

// requestsOf returns a trace's requests in time order: at their recorded times, or for sessions that arrive at a rate.
func requestsOf(t *workload.Trace, rate float64, seed int64) (requests []Request, err error) {
	switch {
	case t.BlockSize == 0:
		return nil, errors.New("the trace has no hash ids, so what its prompts share is unknown")
	case rate > 0:
		return atRate(t, rate, seed)
	case t.Untimed:
		return nil, errors.New("the trace has no timestamps; give --rate")
	}
	for _, r := range t.InTimeOrder() {
		requests = append(requests, Request{At: r.Start, Turn: r.Turn})
	}
	return requests, nil
}

const (
	// minMeasured is the fewest sessions whose arrivals are measured.
	minMeasured = 2000
	maxRequests = 10_000_000
)

// atRate returns the requests of sessions that arrive as in a warm start of srr.
// From time 0 on they cover as many arrivals as two passes, and at least 2,000.
func atRate(t *workload.Trace, rate float64, seed int64) ([]Request, error) {
	span := workload.Scale(time.Second, float64(max(minMeasured, 2*len(t.Sessions)))/rate)
	// Sessions of one pass share prefixes, so the pass before the measured ones is played too.
	lead := span / 2
	var requests []Request
	for arrival := range t.Poisson(-t.LongestLife(), rate, seed) {
		if arrival.At >= lead+span {
			break
		}
		for turn := range arrival.Session.AllTurns() {
			if at := arrival.At + turn.Due - lead; at < span {
				requests = append(requests, Request{at, turn, arrival.N / len(t.Sessions)})
			}
		}
		if len(requests) > maxRequests {
			return nil, errors.New("the sessions that arrive within the longest one's life make over 10,000,000 requests; " +
				"lower --rate, or shorten the sessions with --max-think")
		}
	}
	slices.SortStableFunc(requests, func(a, b Request) int { return cmp.Compare(a.At, b.At) })
	return requests, nil
}
