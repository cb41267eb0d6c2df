package route

import (
	"math"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/schema"
)

// LLMD is the default profile of llm-d's endpoint picker, and LLMDAgentic that of its guide for agents.
// Both filter the workers and add up weighted scores, so they differ only in their options' defaults.
const (
	LLMD        PolicyName = "llm_d"
	LLMDAgentic PolicyName = "llm_d_agentic"
)

// llm-d's decision is Affinity, the policy's name if the scores alone chose, or one of these.
const (
	// LoadOverride ends the affinity, because too much waits for prefill on the workers that have the prompt.
	LoadOverride schema.Decision = "load_override"
	// Saturated means that every candidate is over a limit or has stale metrics, so that none is left out.
	Saturated schema.Decision = "saturated"
)

type llmD struct {
	llmDProfile
	// padding is what llm-d counts on a worker beyond its PendingPrefillTokens, since it rounds prompts up to whole blocks.
	padding map[*worker]int
	// These are a decision's own, and kept for their memory.
	kept    []int // positions of the candidates that the filters have left
	matches []llmDMatch
}

func (p *llmD) pollInterval() time.Duration { return p.refreshInterval }

func (p *llmD) started(l *leg, _ time.Time) {
	p.padding[l.worker] += p.paddingOf(l.request.Prompt.Length)
}

func (p *llmD) firstToken(l *leg, _ time.Time) {
	p.padding[l.worker] -= p.paddingOf(l.request.Prompt.Length)
}

func (p *llmD) ended(l *leg, now time.Time) {
	if !l.hasToken {
		p.firstToken(l, now)
	}
}

func (p *llmD) choose(q query) choice {
	p.kept, p.matches = p.kept[:0], p.matches[:0]
	for i := range q.candidates {
		match := p.match(q, i)
		if match.pending = q.candidates[i].PendingPrefillTokens; match.pending > 0 {
			match.pending += p.padding[q.workers[i]]
		}
		p.matches = append(p.matches, match)
		if !q.candidates[i].Down {
			p.kept = append(p.kept, i)
		}
	}
	decision := p.filterByAffinity(q)
	// llm-d appends this filter to every profile, so it comes after the affinity and cannot undo that.
	if !p.keep(func(i int) bool { return p.hasRoom(q, i) }) && decision != Affinity {
		decision = Saturated
	}
	c := p.highestScore(q)
	c.decision = decision
	return c
}

// keep narrows the candidates to those that pass, unless none does, which it reports as false.
func (p *llmD) keep(passes func(position int) bool) bool {
	if !slices.ContainsFunc(p.kept, passes) {
		return false
	}
	p.kept = slices.DeleteFunc(p.kept, func(i int) bool { return !passes(i) })
	return true
}

func (p *llmD) filterByAffinity(q query) schema.Decision {
	f, unfiltered := &p.affinity, schema.Decision(p.name)
	if f.threshold == 0 || (f.exploration > 0 && q.random.Float64() < f.exploration) {
		return unfiltered
	}
	isWarm := func(i int) bool { return p.matches[i].ratio >= f.threshold }
	warmPending, coldPending := math.Inf(1), math.Inf(1)
	for _, i := range p.kept {
		if pending := float64(p.matches[i].pending); isWarm(i) {
			warmPending = min(warmPending, pending)
		} else {
			coldPending = min(coldPending, pending)
		}
	}
	switch {
	case math.IsInf(warmPending, 1):
		return unfiltered
	case f.maxPenaltyMs > 0 && (warmPending-coldPending)/f.tokensPerSecond*1000 > f.maxPenaltyMs:
		return LoadOverride
	}
	p.keep(isWarm)
	return Affinity
}

// hasRoom is the rule of the utilization detector.
func (p *llmD) hasRoom(q query, position int) bool {
	limits, polled := &p.limits, &q.workers[position].polled
	waiting := polled.Waiting
	if p.countsInFlight { // it then adds the requests that the last poll has missed
		waiting = max(waiting, q.candidates[position].NumRequests-polled.Running)
	}
	return q.now.Sub(polled.At) <= limits.staleness &&
		float64(waiting) < float64(limits.waiting)*(1+limits.headroom) && polled.KVUsage < limits.kvUsage*(1+limits.headroom)
}

// highestScore breaks ties at random: llm-d rotates them, but in a list whose order comes from a Go map.
func (p *llmD) highestScore(q query) choice {
	leastWaiting, mostWaiting, mostRequests := math.MaxInt, 0, 0
	for _, i := range p.kept {
		if polled := &q.workers[i].polled; !polled.At.IsZero() {
			leastWaiting, mostWaiting = min(leastWaiting, polled.Waiting), max(mostWaiting, polled.Waiting)
		}
		mostRequests = max(mostRequests, q.candidates[i].NumRequests)
	}
	best, highest, ties := noWorker, math.Inf(-1), 0
	for _, i := range p.kept {
		var scores [llmDScorers]float64
		c, polled := &q.candidates[i], &q.workers[i].polled
		if !polled.At.IsZero() { // a stale reading still counts
			scores[queueScorer], scores[kvCacheScorer] = shareBelow(polled.Waiting, leastWaiting, mostWaiting), 1-polled.KVUsage
		}
		scores[prefixScorer] = p.prefixScore(p.matches[i])
		scores[tokenLoadScorer] = shareBelow(p.matches[i].pending+p.matches[i].uncached, 0, p.maxTokenLoad)
		scores[activeRequestScorer] = shareBelow(c.NumRequests, 0, mostRequests)
		total := 0.0
		for scorer, weight := range p.weights {
			if weight > 0 {
				total += weight * scores[scorer]
				q.setScore(i, llmDScorer(scorer).String(), scores[scorer])
			}
		}
		if total > highest {
			best, highest, ties = i, total, 1
		} else if total == highest {
			if ties++; q.random.IntN(ties) == 0 {
				best = i
			}
		}
	}
	return choice{worker: best, score: new(highest), tieBreak: ties > 1}
}

func (p *llmD) prefixScore(match llmDMatch) float64 {
	if p.matchLengthWeight == 0 {
		return match.ratio
	}
	length := min(1, float64(match.tokens)/float64(p.matchLengthScale))
	return p.matchLengthWeight*length*length + (1-p.matchLengthWeight)*match.ratio
}

// shareBelow falls from 1 at least to 0 at most, and is 1 if those are equal.
func shareBelow(value, least, most int) float64 {
	if least == most {
		return 1
	}
	return float64(max(0, most-value)) / float64(most-least)
}
