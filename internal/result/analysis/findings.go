package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// A finding is a sentence or two, or "" if there is nothing to say. Its weight
// is about the share of the run that it concerns, and 1 or more if it must be said.
type finding struct {
	weight float64
	text   string
}

func (a *analyzer) findings() []string {
	if a.Summary.Attempted.Steady == 0 {
		return []string{"No request was sent in the steady window, so there is nothing to explain."}
	}
	found := []finding{a.overlapFinding(), a.slowFinding(), a.reuseFinding(), a.hotspotFinding(), a.interferenceFinding()}
	found = slices.DeleteFunc(found, func(f finding) bool { return f.text == "" })
	slices.SortStableFunc(found, func(x, y finding) int { return cmp.Compare(y.weight, x.weight) })
	texts := []string{}
	for _, f := range found[:min(3, len(found))] {
		texts = append(texts, f.text)
	}
	return texts
}

func (a *analyzer) overlapFinding() finding {
	if a.Sequentiality.Violations == 0 {
		return finding{}
	}
	return finding{3, fmt.Sprintf("%s left before the session's previous turn had finished, so this was not closed-loop load.",
		units.Counted(a.Sequentiality.Violations, "turn"))}
}

func (a *analyzer) slowFinding() finding {
	slow := &a.SlowRequests
	if slow.Count == 0 {
		if slow.Basis == BasisSLO {
			return finding{1, "Every request of the steady window met the SLO."}
		}
		return finding{2, "No request of the steady window succeeded."}
	}
	ranked := slow.Ranked()
	var parts []string
	for _, cause := range ranked[:min(2, len(ranked))] {
		parts = append(parts, fmt.Sprintf("%.0f%% %s", 100*float64(slow.Causes[cause])/float64(slow.Count), cause.Phrase()))
	}
	f := finding{1, fmt.Sprintf("Of the slowest 5%% (%s), ", units.Counted(slow.Count, "request"))}
	if slow.Basis == BasisSLO {
		f = finding{2, fmt.Sprintf("Of the %s that missed the SLO, ", units.Counted(slow.Count, "request"))}
	}
	f.text += strings.Join(parts, " and ") + "."
	if ranked[0] == Unknown && a.Logs.Steps == nil && a.Logs.Scrapes == nil {
		f.text += " --scrape or --engine-logs would show queues and full pools."
	}
	return f
}

// ExpectedHits spells the expected hit ratio, which is a lower bound where
// shards each knew only their own prompts.
func (run *Run) ExpectedHits() string {
	expected := units.Maybe(units.Percent, run.Summary.Windows.Steady.ExpectedCacheHitRatio)
	if run.Share() < 1 || len(run.Merged) > 1 {
		return "at least " + expected
	}
	return expected
}

func (a *analyzer) reuseFinding() finding {
	expected := a.ExpectedHits()
	switch {
	case a.Summary.Completed.Steady == 0:
		return finding{}
	case a.HitRatio == nil:
		return finding{0.1, fmt.Sprintf("The workload offers a hit ratio of %s, but nothing tells how much of it the cache served.", expected)}
	case a.Reuse == nil:
		return finding{0.3, fmt.Sprintf("By the workers' counters the cache served %s of prompt tokens, where the workload offers %s.", units.Percent(*a.HitRatio), expected)}
	}
	text := fmt.Sprintf("The cache served %s of prompt tokens, where the workload offers %s", units.Percent(*a.HitRatio), expected)
	// What a loss costs is the prefill that it adds.
	lost, needed := float64(a.Reuse.Lost()), float64(a.Reuse.New+a.Reuse.LostRounding)
	if lost <= needed/20 {
		return finding{0.1, text + ": next to no reuse was lost."}
	}
	share := lost / (lost + needed)
	return finding{0.2 + share, fmt.Sprintf("%s. The loss is %.0f%% of all prefill, %s.", text, 100*share, a.whereLost())}
}

func (a *analyzer) whereLost() string {
	switch u := a.Reuse; max(u.LostMoved, u.LostEvicted, u.LostUnattributed) {
	case u.LostMoved:
		if a.split {
			return "mostly because the prefix was on another prefill worker or, for a reply, on a decode worker"
		}
		return "mostly because turns went to a worker that did not have their prefix: look at the routing"
	case u.LostEvicted:
		return "mostly because the worker had evicted the prefix: look at the size of the KV cache"
	}
	if a.Workers == nil {
		return "and without the worker's name (--worker-header or --breakdown) routing cannot be told from eviction"
	}
	return "mostly of prefixes whose worker the records do not show"
}

func (a *analyzer) hotspotFinding() finding {
	if a.HotspotIndex == nil || len(a.Workers) < 2 {
		return finding{}
	}
	index := *a.HotspotIndex
	if index < 1.5 {
		return finding{0.05, fmt.Sprintf("No worker stands out: the worst TTFT p90 of the %d is %s times their median.", len(a.Workers), units.Number(index))}
	}
	hot := slices.MaxFunc(a.Workers, func(x, y Worker) int { return cmp.Compare(stats.Or(x.TTFT.P90, 0), stats.Or(y.TTFT.P90, 0)) })
	text := fmt.Sprintf("Worker %s is hot: its TTFT p90 of %s is %s times the median worker's, with %s of the requests.",
		ShortName(hot.Name), units.Seconds(*hot.TTFT.P90), units.Number(index), units.Percent(float64(hot.RequestCount)/float64(a.Summary.Attempted.Steady)))
	if hot.SuccessCount < 30 {
		return finding{0.08, text + fmt.Sprintf(" With only %d of them, that may be chance.", hot.SuccessCount)}
	}
	return finding{1 - 1/index, text}
}

func (a *analyzer) interferenceFinding() finding {
	index := stats.Or(a.InterferenceIndex, 0)
	if index < 1.2 {
		return finding{}
	}
	share := float64(a.Interference.Overlapped.Count) / float64(a.Interference.Overlapped.Count+a.Interference.Clean.Count)
	return finding{share * (1 - 1/index), fmt.Sprintf("Prefills slow decoding: the %s that overlapped one had %s times the TPOT p90 of the %s that did not.",
		units.Counted(a.Interference.Overlapped.Count, "request"), units.Number(index), units.Count(a.Interference.Clean.Count))}
}
