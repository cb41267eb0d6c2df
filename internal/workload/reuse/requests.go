package reuse

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/workload"
)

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
