package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// A finding is a sentence or two, or "" if there is nothing to say. Its weight
// is about the share of the run that it concerns, and 1 or more if it must be said.
type finding struct {
	weight float64
	text   string
}

// The weights of findings that must be said, in the order of harm.
const (
	weightSlow = 1 + iota
	weightMissed
	weightOverlap
	weightFailures
	weightOutage
)

func (a *analyzer) findings() []string {
	found := []finding{a.outageFinding()}
	if a.Summary.Attempted.Steady > 0 {
		found = append(found, a.failuresFinding(), a.overlapFinding(), a.slowFinding(), a.stagesFinding(), a.hourFinding(),
			a.outsideFinding(), a.reuseFinding(), a.hotspotFinding(), a.interferenceFinding())
	} else {
		found = append(found, finding{weightSlow, "No request was sent in the steady window, so there is nothing to explain."})
	}
	found = slices.DeleteFunc(found, func(f finding) bool { return f.text == "" })
	slices.SortStableFunc(found, func(x, y finding) int { return cmp.Compare(y.weight, x.weight) })
	// Beside those that must be said, there is room for the two weightiest.
	texts, room := []string{}, 2
	for _, f := range found {
		if f.weight < weightSlow {
			room--
		}
		if room >= 0 {
			texts = append(texts, f.text)
		}
	}
	return texts
}

func describeOutage(o *Outage) string {
	subject := "Every request failed"
	if o.Worker != nil {
		subject = "Worker " + *o.Worker + " was down"
	}
	return fmt.Sprintf("%s for %s from %s into the run", subject, summary.Length(o.LengthS), summary.Length(max(0, o.FromS)))
}

func (a *analyzer) outageFinding() finding {
	if len(a.Outages) == 0 {
		return finding{}
	}
	o := &a.Outages[0]
	text := describeOutage(o)
	if o.Worker != nil && o.FailedRequests > 0 {
		text += ", and failed " + units.Counted(o.FailedRequests, "request")
	}
	switch {
	case !o.Ended && o.Worker == nil:
		text += ". The server did not come back."
	case !o.Ended:
		text += ". It did not come back."
	case o.RecoveryS != nil:
		text += ". TTFTs were as before " + summary.Length(*o.RecoveryS) + " after that."
	default:
		text += ". It came back, but the run does not show that TTFTs recovered."
	}
	if others := len(a.Outages) - 1; others > 0 {
		text += " analysis.json lists " + units.Counted(others, "more outage") + "."
	}
	return finding{weightOutage, text}
}

// failingWorker returns the worker that fails far more often than the others, or nil.
func (a *analyzer) failingWorker() *Worker {
	var worst *Worker
	for _, workers := range [][]Worker{a.Workers, a.DecodeWorkers} {
		for i, w := range workers {
			otherErrors, others := a.Summary.Errored.Steady-w.ErrorCount, a.Summary.Attempted.Steady-w.RequestCount
			standsOut := len(workers) > 1 && w.ErrorCount >= 3 && others > 0 && w.ErrorCount*others >= 3*otherErrors*w.RequestCount
			if standsOut && (worst == nil || w.ErrorCount*worst.RequestCount > worst.ErrorCount*w.RequestCount) {
				worst = &workers[i]
			}
		}
	}
	return worst
}

func (a *analyzer) failuresFinding() finding {
	steady := &a.Summary.Windows.Steady
	if steady.ErrorCount == 0 {
		return finding{}
	}
	text := fmt.Sprintf("%s of %s failed: %s.", units.Count(steady.ErrorCount), units.Counted(steady.RequestCount, "steady request"), summary.DescribeErrors(steady))
	// The verdict may count those of all windows.
	if others := a.Summary.Errored.Warmup + a.Summary.Errored.Drain; others > 0 {
		text += fmt.Sprintf(" So did %s outside the steady window.", units.Count(others))
	}
	if w := a.failingWorker(); w != nil {
		text = fmt.Sprintf("Worker %s failed %s of its %s. In all, %s", ShortName(w.Name), units.Count(w.ErrorCount), units.Counted(w.RequestCount, "request"), text)
	}
	if 2*steady.Errors[metrics.KindClientLimit] > steady.ErrorCount {
		text += " That is the client's doing, not the server's."
	}
	return finding{weightFailures, text}
}

// stagesFinding names the worst stage, which the figures of the whole window dilute, and the last recovery.
func (a *analyzer) stagesFinding() finding {
	i, ok := a.Summary.WorstStage(a.Targets)
	if !ok {
		return finding{}
	}
	worst := &a.Summary.Stages[i]
	text := fmt.Sprintf("The worst stage, number %d at %.4g sessions/s, %s", i+1, worst.Rate, describePart(worst.TTFT, worst.SLOAttainment))
	if worst.SuccessCount == 0 {
		text = fmt.Sprintf("Stage %d, at %.4g sessions/s, had no success", i+1, worst.Rate)
	}
	recovery := ""
	for _, stage := range a.Summary.Stages {
		switch {
		case !stage.AfterSurge:
		case stage.RecoveryS == nil:
			recovery = " The run does not show that TTFTs recovered from its last surge."
		case *stage.RecoveryS == 0:
			recovery = " TTFTs were back to normal as soon as the last surge ended."
		default:
			recovery = " TTFTs were back to normal " + units.Seconds(*stage.RecoveryS) + " after the last surge."
		}
	}
	return finding{weightMissed, text + "." + recovery}
}

// hourFinding names the worst hour of a long run.
func (a *analyzer) hourFinding() finding {
	hour := a.Summary.WorstHour
	if hour == nil {
		return finding{}
	}
	return finding{weightSlow, fmt.Sprintf("The worst hour, number %d of the steady window, %s.", hour.Number(), describePart(hour.TTFT, hour.SLOAttainment))}
}

func describePart(ttft metrics.Stats, attainment *float64) string {
	text := "had a TTFT p90 of " + units.Maybe(units.Seconds, ttft.P90)
	if attainment != nil {
		text += ", and " + units.Percent(*attainment) + " of its requests met the SLO"
	}
	return text
}

// outsideFinding speaks up where most of a TTFT that is long enough to matter passed before the engine.
func (a *analyzer) outsideFinding() finding {
	const matters = 0.1 // seconds
	f := a.FirstToken
	if f == nil || f.BeforeEngineS < max(matters, f.TTFTS/2) {
		return finding{}
	}
	advice := "look at the gateway, the network and the API server, which tokenizes"
	if a.Summary.Warned(summary.ClientLimited) {
		advice = "that includes the client's own lateness"
	}
	return finding{0.99, fmt.Sprintf("Of the mean TTFT of %s, %s passed outside the engines: %s.", units.Seconds(f.TTFTS), units.Seconds(f.BeforeEngineS), advice)}
}

func (a *analyzer) overlapFinding() finding {
	if a.Sequentiality.Violations == 0 {
		return finding{}
	}
	return finding{weightOverlap, fmt.Sprintf("%s left before the session's previous turn had finished, so this was not closed-loop load.",
		units.Counted(a.Sequentiality.Violations, "turn"))}
}

func (a *analyzer) slowFinding() finding {
	slow := &a.SlowRequests
	if a.Summary.Completed.Steady == 0 {
		return finding{} // the verdict says so
	}
	cut := ""
	if slow.CutInTime > 0 {
		cut = fmt.Sprintf(" The end of the run cut %s that had broken no limit.", units.Counted(slow.CutInTime, "request"))
	}
	switch {
	case slow.Count == 0 && cut != "":
		return finding{weightSlow, "Every request of the steady window that finished met the SLO." + cut}
	case slow.Count == 0:
		return finding{weightSlow, "Every request of the steady window met the SLO."}
	}
	ranked := slow.Ranked()
	var parts []string
	for _, cause := range ranked[:min(2, len(ranked))] {
		parts = append(parts, fmt.Sprintf("%.0f%% %s", 100*float64(slow.Causes[cause])/float64(slow.Count), cause.Phrase()))
	}
	f := finding{weightSlow, fmt.Sprintf("Of the slowest 5%% (%s), ", units.Counted(slow.Count, "request"))}
	if slow.Basis == BasisSLO {
		f = finding{weightMissed, fmt.Sprintf("Of the %s that missed the SLO, ", units.Counted(slow.Count, "request"))}
	}
	f.text += strings.Join(parts, " and ") + "." + cut
	switch {
	case ranked[0] == Unknown && a.Summary.Warned(summary.StreamBuffered):
		f.text += " The stream is buffered, which hides the engine's TTFT and TPOT: mend that first."
	case a.Logs.Steps != nil || a.Logs.Scrapes != nil:
	case ranked[0] == Unknown:
		f.text += " --scrape or --engine-logs would show queues and full pools."
	case ranked[0] == Queue:
		f.text += " Without --scrape or --engine-logs, a full pool or a slow gateway looks the same."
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
	if rounding := float64(a.Reuse.LostRounding) / (lost + needed); rounding > 0.1 && a.Reuse.LostRounding > a.Reuse.Lost() && a.EngineBlock > DefaultEngineBlock {
		return finding{min(0.2+rounding, 0.98), fmt.Sprintf("%s. The engine caches only whole blocks of %s tokens, and the rest is %.0f%% of all prefill: a larger cache would not help.",
			text, units.Count(a.EngineBlock), 100*rounding)}
	}
	if lost <= needed/20 {
		return finding{0.1, text + ": next to no reuse was lost."}
	}
	share := lost / (lost + needed)
	return finding{min(0.2+share, 0.98), fmt.Sprintf("%s. The loss is %.0f%% of all prefill, %s.", text, 100*share, a.whereLost())}
}

// whereLost advises only where one cause is at least twice as large as any other,
// or where moves are a likely cause of the evictions beside them.
func (a *analyzer) whereLost() string {
	type loss struct {
		tokens       int64
		what, advice string
	}
	u := a.Reuse
	moved := loss{u.LostMoved - u.LostReplies, "turns went to a worker that did not have their prefix", ": look at the routing"}
	if len(a.Outages) > 0 {
		moved.advice = ", as some must when a worker is down"
	} else if a.ranksOfOneServer() {
		moved = loss{moved.tokens, "turns went to a rank that did not have their prefix", ": look at the routing among the server's data-parallel ranks"}
	}
	evicted := loss{u.LostEvicted, "the prefix had been evicted", ": look at the size of the KV cache"}
	if idle, all := a.idleServers(); 4*idle >= all && 0 < idle && idle < all && len(a.Outages) == 0 {
		evicted.advice = fmt.Sprintf(", while %d of the %d workers got no request: look at the routing", idle, all)
	}
	losses := []loss{
		moved,
		evicted,
		{u.LostReplies, "each reply is made on a decode worker, and prefilled by the next turn", ", as in any split cluster that does not send it back"},
		{u.LostUnattributed, "of something that the records do not show", ""},
	}
	slices.SortStableFunc(losses, func(x, y loss) int { return cmp.Compare(y.tokens, x.tokens) })
	first, second := losses[0], losses[1]
	share := func(l loss) float64 { return 100 * float64(l.tokens) / float64(u.Lost()) }
	both := fmt.Sprintf("%.0f%% of it because %s and %.0f%% because %s", share(first), first.what, share(second), second.what)
	movedAndEvicted := min(moved.tokens, evicted.tokens) > max(u.LostReplies, u.LostUnattributed) && len(a.Outages) == 0
	switch {
	case movedAndEvicted && moved.tokens < 2*evicted.tokens && evicted.tokens < 4*moved.tokens:
		return both + moved.advice + " first, since a context that moves takes room in several caches"
	case first.tokens == u.LostUnattributed && a.noCacheShown:
		return "and no request had a hit: prefix caching may be off, its blocks longer than the prompts, its pool too small for any, or a gateway may zero the count. Run turnload probe"
	case first.tokens == u.LostUnattributed && slices.ContainsFunc(a.targets, func(t *target) bool { return len(t.ranks) > 1 }):
		return "and without each request's data-parallel rank (turnload's proxy or --engine-logs) routing among the ranks cannot be told from eviction"
	case first.tokens == u.LostUnattributed && a.Workers == nil:
		return "and without the worker's name (--worker-header or --breakdown) routing cannot be told from eviction"
	case first.tokens >= 2*second.tokens:
		return "mostly because " + first.what + first.advice
	}
	return both
}

// idleServers counts the scraped servers that read no prompt in the steady window, and all that could have.
func (a *analyzer) idleServers() (idle, all int) {
	readers := a.promptReaders()
	for _, t := range readers {
		if t.queries.started && t.queries.growth == 0 {
			idle++
		}
	}
	return idle, len(readers)
}

// ranksOfOneServer reports whether the workers are all ranks behind one URL.
func (a *analyzer) ranksOfOneServer() bool {
	ranked := slices.DeleteFunc(slices.Clone(a.workers), func(id WorkerID) bool { return id.Rank == None })
	return len(ranked) > 1 && !slices.ContainsFunc(a.workers, func(id WorkerID) bool { return id.Server != ranked[0].Server })
}

func (a *analyzer) hotspotFinding() finding {
	if a.HotspotIndex == nil || len(a.Workers) < 2 {
		return finding{}
	}
	index := *a.HotspotIndex
	if index < 1.5 && (a.failingWorker() != nil || len(a.Outages) > 0) {
		return finding{}
	}
	if index < 1.5 {
		return finding{0.05, fmt.Sprintf("No worker stands out: the worst TTFT p90 of the %d is %s times their median.", len(a.Workers), units.Number(index))}
	}
	hot := slices.MaxFunc(a.Workers, func(x, y Worker) int { return cmp.Compare(stats.Or(x.TTFT.P90, 0), stats.Or(y.TTFT.P90, 0)) })
	text := fmt.Sprintf("Worker %s is hot: its TTFT p90 of %s is %s times the median worker's, with %s of the requests.",
		ShortName(hot.Name), units.Seconds(*hot.TTFT.P90), units.Number(index), units.Percent(float64(hot.RequestCount)/float64(a.Summary.Attempted.Steady)))
	switch interval := a.HotspotInterval; {
	case hot.SuccessCount < 30:
		return finding{0.08, text + fmt.Sprintf(" With only %d of them, that may be chance.", hot.SuccessCount)}
	case interval != nil && interval.Low <= 1:
		return finding{0.08, fmt.Sprintf("Worker %s has %s times the median worker's TTFT p90, but in a run of this length that may be chance.", ShortName(hot.Name), units.Number(index))}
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
