package verdict

import (
	"fmt"
	"math"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// The least gains that are worth a change of policy: a point of a share, and a tenth of a TTFT.
const (
	leastShareGain = 0.01
	leastTTFTGain  = 0.1
)

// Smaller leads than these often turn round with the seed. Requests miss in bursts, so two standard errors are far too few.
const (
	clearStandardErrors = 6
	clearTTFTGain       = 1.0 / 3
	mayBeChance         = ", which may be chance"
)

// comparedPolicies returns the run's comparison if that has another policy than its own.
func (r *Result) comparedPolicies() *PolicyComparison {
	if c := r.Summary.PolicyComparison; c != nil && len(c.Policies) > 1 {
		return c
	}
	return nil
}

// policyFlags spells how to choose a variant for the workers that get a prompt first.
func (r *Result) policyFlags(v route.Variant) string {
	text, role := "--policy ", route.Colocated
	if r.Analysis.Disaggregated {
		text, role = "--prefill-routing ", route.Prefill
	}
	text += string(v.Policy)
	for _, option := range v.OptionsFor(role) {
		text += " --policy-option " + option
	}
	return text
}

// otherPolicyFlags tells another policy from the run's own also where only the options differ.
func (r *Result) otherPolicyFlags(other *PolicyOutcome) string {
	if other.Equal(r.Summary.PolicyComparison.own().Untuned()) {
		return r.policyFlags(other.Variant) + " with default options"
	}
	return r.policyFlags(other.Variant)
}

// policiesFinding names the best policy and its lead over the run's own, or says that none would help.
func (r *Result) policiesFinding() finding {
	c := r.comparedPolicies()
	if c == nil {
		return finding{}
	}
	best, own := &c.Policies[0], c.own()
	lead := c.describeLead(best, own)
	text := fmt.Sprintf("Of %d policies on the same arrivals, %s did best: %s.", len(c.Policies), r.otherPolicyFlags(best), lead)
	if lead == "" {
		text = r.describeNoLead(c, best, own)
	}
	if model := c.first(func(o PolicyOutcome) bool { return o.Policy.IsModel() && !o.GaveUp }); model != nil && model != best {
		text += fmt.Sprintf(" The best model of a real router was %s, with %s.", model.Name(), c.describeFigure(model))
	}
	if len(c.NotPlayed) == 0 && c.first(func(o PolicyOutcome) bool { return o.Verdict != Missed }) == nil {
		text += " Every policy missed the targets, so look at the workers too: their number, speed and cache."
	}
	return finding{weightPolicies, text}
}

func (c *PolicyComparison) describeFigure(o *PolicyOutcome) string {
	if c.By != ByTTFT {
		return "an attainment of " + units.Maybe(units.Percent, c.Attainment(o))
	}
	return "a TTFT p90 of " + units.Maybe(units.Seconds, o.TTFT.P90)
}

// describeLead returns "" if the best policy's lead is not worth a change.
func (c *PolicyComparison) describeLead(best, own *PolicyOutcome) string {
	ours, theirs := stats.Or(c.Attainment(own), 0), stats.Or(c.Attainment(best), 0)
	switch {
	case best == own:
	case own.GaveUp && !best.GaveUp:
		return "it reached the end with " + c.describeFigure(best) + ", where this run gave up"
	case theirs-ours >= leastShareGain || theirs > ours && best.Verdict == Passed && own.Verdict == Missed:
		met, ourCount, theirCount := "requests met the SLO", own.turns(), best.turns()
		if c.By == ByTasks {
			met, ourCount, theirCount = "tasks were within the slowdown", own.JudgedTasks, best.JudgedTasks
		}
		text := fmt.Sprintf("%s of %s, %.1f points more than in this run", units.Percent(theirs), met, 100*(theirs-ours))
		variance := ours*(1-ours)/float64(max(1, ourCount)) + theirs*(1-theirs)/float64(max(1, theirCount))
		if theirs-ours < max(leastShareGain, clearStandardErrors*math.Sqrt(variance)) {
			text += mayBeChance
		}
		return text
	case c.By == ByTTFT && c.shedsLoad(own):
		return fmt.Sprintf("%s of its requests failed or were cut, against %s in this run", units.Percent(best.lostShare()), units.Percent(own.lostShare()))
	case c.By == ByTTFT:
		return describeQuicker(best, own)
	}
	return ""
}

// describeQuicker returns "" unless a policy's first tokens came sooner than the run's own.
func describeQuicker(other, own *PolicyOutcome) string {
	ours, theirs := stats.Or(own.TTFT.P90, 0), stats.Or(other.TTFT.P90, math.Inf(1))
	if theirs > (1-leastTTFTGain)*ours {
		return ""
	}
	text := fmt.Sprintf("its TTFT p90 was %s, against %s in this run", units.Seconds(theirs), units.Seconds(ours))
	if theirs > (1-clearTTFTGain)*ours {
		text += mayBeChance
	}
	return text
}

func (c *PolicyComparison) noOther() string {
	if len(c.NotPlayed) > 0 {
		return "No other policy that was played"
	}
	return "No other policy"
}

func (r *Result) describeNoLead(c *PolicyComparison, best, own *PolicyOutcome) string {
	none := c.noOther()
	if best == own {
		return fmt.Sprintf("%s would help: this run's did best of %d on the same arrivals.", none, len(c.Policies))
	}
	if quicker := describeQuicker(best, own); quicker != "" {
		return fmt.Sprintf("%s would add a point to the SLO attainment. Of %d on the same arrivals, %s did best: %s.", none, len(c.Policies), r.otherPolicyFlags(best), quicker)
	}
	return fmt.Sprintf("%s would help much: the best of %d on the same arrivals, %s, had %s, and this run %s.",
		none, len(c.Policies), best.Name(), c.describeFigure(best), c.describeFigure(own))
}

// measuredRemedy says what the other policies made of the lost hits. It takes the place of a guess from their causes.
func (r *Result) measuredRemedy(c *PolicyComparison) string {
	reuse, own := r.Analysis.Reuse, c.own()
	hits := func(o *PolicyOutcome) float64 { return stats.Or(o.HitRatio, 0) }
	// A policy can buy hits with a queue, so only those that did better count.
	most := own
	for i := 0; !c.Policies[i].Own; i++ {
		if other := &c.Policies[i]; hits(other) >= hits(most)+leastShareGain {
			most = other
		}
	}
	gain, lost := hits(most)-hits(own), float64(reuse.Lost())/float64(reuse.Total())
	text, size := fmt.Sprintf("Under %s the cache served %s", r.otherPolicyFlags(most), units.Percent(hits(most))), "; for the rest, look at the size of the KV cache"
	if most == own {
		text, size = c.noOther()+" both did better and hit a point more", lookAtCacheSize
	}
	if 2*gain < lost && 2*reuse.LostEvicted > reuse.Lost() {
		return text + size
	}
	return text
}
