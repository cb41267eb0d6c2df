package run

import "github.com/turnload/turnload/metrics"

// cacheReports follows what a server has said of cached tokens, for the figures of a run that is going.
type cacheReports struct {
	// These report that it has sent a count, and a count of 0.
	sent, sentZero bool
}

// count returns what a success adds to the two sides of the hit ratio.
func (c *cacheReports) count(r *metrics.Record) (cached, input int) {
	if r.CachedTokens != nil {
		cached = *r.CachedTokens
		c.sent, c.sentZero = true, c.sentZero || cached == 0
	}
	if r.CachedKnown(c.sentZero) {
		input = r.InputTokens()
	}
	return cached, input
}

// giveRatio reports whether those make a hit ratio. In a disaggregated cluster they do
// not: a decode worker may count what was transferred to it as cached.
func (c *cacheReports) giveRatio(disaggregated bool) bool { return c.sent && !disaggregated }
