package run

import "github.com/turnload/turnload/metrics"

// A tally counts the requests of a run that is going, as its summary will.
type tally struct {
	successes, errors, retries, metSLO int
	input, output                      int
	// cacheQueries is the input of the successes whose cached tokens are known.
	cached, cacheQueries int
	// These report that the server has sent a count of cached tokens, and a count of 0.
	sentCached, sentZero bool
}

func (t *tally) add(r *metrics.Record, slo metrics.SLO) {
	if r.Status == metrics.StatusError {
		t.errors++
	}
	if r.Retried {
		t.retries++
	}
	if r.Status != metrics.StatusOK {
		return
	}
	t.successes++
	t.input += r.InputTokens()
	t.output += r.OutputTokens()
	if slo.Met(r) {
		t.metSLO++
	}
	if r.CachedTokens != nil {
		t.cached += *r.CachedTokens
		t.sentCached, t.sentZero = true, t.sentZero || *r.CachedTokens == 0
	}
	if r.CachedKnown(t.sentZero) {
		t.cacheQueries += r.InputTokens()
	}
}

func (t *tally) attempts() int { return t.successes + t.errors }

func (t *tally) turns() int { return t.attempts() - t.retries }

// hasHitRatio is false for a disaggregated cluster, where a decode worker may count what was transferred to it as cached.
func (t *tally) hasHitRatio(disaggregated bool) bool { return t.sentCached && !disaggregated }
