package verdict

import (
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/metrics"
)

// outcome has 1,000 requests, and no SLO if its attainment is negative.
func outcome(policy route.PolicyName, attainment, ttft float64, edits ...func(*PolicyOutcome)) PolicyOutcome {
	o := PolicyOutcome{Variant: route.Variant{Policy: policy}, Verdict: NoVerdict, TTFT: metrics.Stats{P90: &ttft}, RequestCount: 1000}
	if attainment >= 0 {
		o.SLOAttainment, o.Verdict = &attainment, Missed
	}
	if attainment >= 0.9 {
		o.Verdict = Passed
	}
	for _, edit := range edits {
		edit(&o)
	}
	return o
}

func withPolicies(own PolicyOutcome, others ...PolicyOutcome) *Result {
	own.Own = true
	c := &PolicyComparison{By: ByTTFT, Policies: []PolicyOutcome{own}}
	if own.SLOAttainment != nil {
		c.By = ByAttainment
	}
	for _, other := range others {
		c.Add(other)
	}
	return &Result{Summary: &Summary{PolicyComparison: c}, Analysis: &Analysis{Analysis: &analysis.Analysis{}}}
}

func TestThePoliciesFindingClaimsOnlyARealLead(t *testing.T) {
	const noSLO = -1
	failing, gaveUp := func(o *PolicyOutcome) { o.ErrorCount = 300 }, func(o *PolicyOutcome) { o.GaveUp = true }
	few := func(o *PolicyOutcome) { o.RequestCount = 40 }
	tuned := func(o *PolicyOutcome) { o.Options = []string{"cache_threshold=1"} }
	for name, c := range map[string]struct {
		own, other PolicyOutcome
		says       string
	}{
		"a clear lead":         {outcome("sticky", 0.7, 1), outcome("lmetric", 0.95, 2), "--policy lmetric did best: 95.0% of requests met the SLO, 25.0 points more than in this run."},
		"few requests":         {outcome("sticky", 0.9, 1, few), outcome("lmetric", 0.95, 1, few), "5.0 points more than in this run, which may be chance."},
		"a burst of misses":    {outcome("sticky", 0.869, 1), outcome("lmetric", 0.937, 1), "6.8 points more than in this run, which may be chance."},
		"just over the edge":   {outcome("sticky", 0.898, 1), outcome("lmetric", 0.901, 1), "0.3 points more than in this run, which may be chance."},
		"a tiny lead":          {outcome("sticky", 0.95, 1), outcome("lmetric", 0.955, 1), "No other policy would help much"},
		"a tie":                {outcome("sticky", 1, 1), outcome("lmetric", 1, 1), "No other policy would help: this run's did best"},
		"only quicker":         {outcome("sticky", 1, 1), outcome("lmetric", 1, 0.5), "would add a point to the SLO attainment. Of 2 on the same arrivals, --policy lmetric did best: its TTFT p90 was 500 ms"},
		"all miss":             {outcome("sticky", 0.5, 1), outcome("lmetric", 0.8, 1), "Every policy missed the targets"},
		"the defaults win":     {outcome("cache_aware", 0.5, 1, tuned), outcome("cache_aware", 0.95, 1), "--policy cache_aware with default options did best"},
		"a real router trails": {outcome("sticky", 1, 1), outcome("cache_aware", 0.5, 1), "real router was cache_aware, with an attainment of 50.0%."},
		"quicker":              {outcome("sticky", noSLO, 1), outcome("lmetric", noSLO, 0.5), "its TTFT p90 was 500 ms, against 1.00 s in this run."},
		"a little quicker":     {outcome("sticky", noSLO, 1), outcome("lmetric", noSLO, 0.8), "against 1.00 s in this run, which may be chance."},
		"hardly quicker":       {outcome("sticky", noSLO, 1), outcome("lmetric", noSLO, 0.95), "No other policy would help much"},
		"quicker by failing":   {outcome("sticky", noSLO, 1), outcome("lmetric", noSLO, 0.1, failing), "this run's did best"},
		"this run failed more": {outcome("sticky", noSLO, 0.1, failing), outcome("lmetric", noSLO, 1), "0.0% of its requests failed or were cut, against 30.0%"},
		"the other gave up":    {outcome("sticky", 0.9, 1), outcome("lmetric", 1, 1, gaveUp), "this run's did best"},
		"this run gave up":     {outcome("sticky", 1, 1, gaveUp), outcome("lmetric", 0.9, 1), "where this run gave up"},
	} {
		if got := withPolicies(c.own, c.other).policiesFinding().text; !strings.Contains(got, c.says) {
			t.Errorf("%s: %q lacks %q", name, got, c.says)
		}
	}
}

func TestAnUnfinishedComparisonSpeaksOnlyOfThosePlayed(t *testing.T) {
	r := withPolicies(outcome("sticky", 0.5, 1), outcome("lmetric", 0.4, 1))
	r.Summary.PolicyComparison.NotPlayed = []string{"linear"}
	if got := r.policiesFinding().text; !strings.HasPrefix(got, "No other policy that was played") || strings.Contains(got, "Every policy") {
		t.Error(got)
	}
}

func TestTheRemedyForLostHitsIsMeasured(t *testing.T) {
	hits := func(ratio float64) func(*PolicyOutcome) { return func(o *PolicyOutcome) { o.HitRatio = &ratio } }
	for want, other := range map[string]PolicyOutcome{
		"Under --policy lmetric the cache served 85.0%":                                                 outcome("lmetric", 0.9, 1, hits(0.85)),
		"Under --policy lmetric the cache served 55.0%; for the rest, look at the size of the KV cache": outcome("lmetric", 0.9, 1, hits(0.55)),
		"No other policy both did better and hit a point more: look at the size of the KV cache":        outcome("lmetric", 0.1, 1, hits(0.85)),
	} {
		r := withPolicies(outcome("sticky", 0.8, 1, hits(0.5)), other)
		r.Analysis.Reuse = &analysis.Reuse{Tokens: analysis.Tokens{CachedOwn: 50, LostEvicted: 40, New: 10}}
		if got := r.measuredRemedy(r.Summary.PolicyComparison); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
