package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

const (
	lookAtRouting   = ": look at the routing"
	lookAtCacheSize = ": look at the size of the KV cache"
)

// reuseFinding also returns the advice that follows it, where the routing may be at fault.
func (r *Result) reuseFinding() (_ finding, routingAdvice string) {
	expected, reuse := r.ExpectedHits(), r.Analysis.Reuse
	switch {
	case r.Summary.Completed.Steady == 0:
		return finding{}, ""
	case r.Analysis.HitRatio == nil:
		return finding{0.1, fmt.Sprintf("The workload offers a hit ratio of %s, but the run has no data on how much of it the cache served.", expected)}, ""
	case reuse == nil:
		return finding{0.3, fmt.Sprintf("By the workers' counters the cache served %s of prompt tokens, where the workload offers %s.", units.Percent(*r.Analysis.HitRatio), expected)}, ""
	}
	text := fmt.Sprintf("The cache served %s of prompt tokens, where the workload offers %s", units.Percent(*r.Analysis.HitRatio), expected)
	// What a loss costs is the prefill that it adds.
	lost, needed := float64(reuse.Lost()+reuse.LostWithWorker), float64(reuse.New+reuse.LostRounding+reuse.LostNoCheckpoint)
	if rounding := float64(reuse.LostRounding) / (lost + needed); rounding > 0.1 && reuse.LostRounding > max(reuse.Lost(), reuse.LostNoCheckpoint) && r.Analysis.EngineBlock > analysis.DefaultEngineBlock {
		return finding{min(0.2+rounding, 0.98), fmt.Sprintf("%s. The engine caches only whole blocks of %s tokens, and the rest is %.0f%% of all prefill: a larger cache would not help.",
			text, units.Count(r.Analysis.EngineBlock), 100*rounding)}, ""
	}
	if unsaved := float64(reuse.LostNoCheckpoint) / (lost + needed); unsaved > 0.05 && reuse.LostNoCheckpoint > reuse.Lost() {
		return finding{min(0.2+unsaved, 0.98), fmt.Sprintf("%s. Hits end only where an earlier prompt ended or branched, as on a hybrid or sliding-window model, and the rest is %.0f%% of all prefill: a larger cache would not help.",
			text, 100*unsaved)}, ""
	}
	retried := describeRetriedHits(reuse)
	if lost <= needed/20 && retried != "" {
		return finding{0.3, text + ". " + retried}, ""
	} else if lost <= needed/20 {
		return finding{0.1, text + ": almost no reuse was lost."}, ""
	}
	share := lost / (lost + needed)
	causes, advice := r.describeLosses()
	if c := r.comparedPolicies(); c != nil {
		advice = ". " + r.measuredRemedy(c)
	} else if r.Analysis.EndsInTrouble() {
		advice = "" // any cache thrashes in a cluster that is swamped
	} else if strings.Contains(advice, lookAtRouting) || r.describeUnevenLoss() != "" {
		routingAdvice = r.routingAdvice()
	}
	return finding{min(0.2+share, 0.98), sentences(fmt.Sprintf("%s. The loss is %.0f%% of all prefill, %s%s.", text, 100*share, causes, advice), retried)}, routingAdvice
}

// describeRetriedHits is "" if they are few. A failed attempt reports no hit, so what it lost shows as a hit of its retry.
func describeRetriedHits(reuse *analysis.Reuse) string {
	share := stats.Or(stats.Ratio(reuse.OwnInRetries, reuse.CachedOwn+reuse.CachedShared), 0)
	if share < 0.05 {
		return ""
	}
	return "Retries had " + units.PercentDown(share) + " of the hits, and may have found what their failed attempts prefilled, so the run does not show how much reuse was lost."
}

// describeLosses advises only where one cause is at least twice as large as any other,
// or where moves are a likely cause of the evictions beside them.
func (r *Result) describeLosses() (causes, advice string) {
	type loss struct {
		tokens       int64
		what, advice string
	}
	reuse := r.Analysis.Reuse
	moved := loss{reuse.LostMoved - reuse.LostReplies, "turns went to a worker that did not have their prefix", lookAtRouting}
	if r.Analysis.WorkersChanged() {
		moved.advice = ", as some must when workers leave or join"
	} else if r.ranksOfOneServer() {
		moved = loss{moved.tokens, "turns went to a rank that did not have their prefix", lookAtRouting + " among the server's data-parallel ranks"}
	}
	evicted := loss{reuse.LostEvicted, "the prefix had been evicted", lookAtCacheSize}
	if crowding := r.describeCrowding(); crowding != "" {
		evicted.advice = ", while " + crowding + lookAtRouting
	}
	losses := []loss{
		moved,
		evicted,
		{reuse.LostReplies, "each reply is made on a decode worker, and prefilled by the next turn", ", as in any disaggregated cluster that does not send it back"},
		{reuse.LostUnattributed, "of something that the records do not show", ""},
		{reuse.LostWithWorker, "a worker that had the prefix went down", ""},
	}
	slices.SortStableFunc(losses, func(x, y loss) int { return cmp.Compare(y.tokens, x.tokens) })
	first, second := losses[0], losses[1]
	share := func(l loss) float64 { return 100 * float64(l.tokens) / float64(reuse.Lost()+reuse.LostWithWorker) }
	both := fmt.Sprintf("%.0f%% of it because %s and %.0f%% because %s", share(first), first.what, share(second), second.what)
	movedAndEvicted := min(moved.tokens, evicted.tokens) > max(reuse.LostReplies, reuse.LostUnattributed) && !r.Analysis.WorkersChanged()
	switch {
	case movedAndEvicted && moved.tokens < 2*evicted.tokens && evicted.tokens < 4*moved.tokens:
		return both, moved.advice + " first, since a context that moves takes room in several caches"
	case first.tokens == reuse.LostUnattributed && r.Analysis.NoCacheShown:
		return "and no request had a hit: prefix caching may be off, its blocks longer than the prompts, its pool too small for any, or a gateway may zero the count. Run turnload probe", ""
	case first.tokens == reuse.LostUnattributed && r.Analysis.Scraped.HasRanks:
		return "and without each request's data-parallel rank (turnload's proxy or --engine-logs) routing among the ranks cannot be told from eviction", ""
	case first.tokens == reuse.LostUnattributed && r.Analysis.Workers == nil:
		return "and without the worker's name (--worker-header or --breakdown) routing cannot be told from eviction", ""
	case first.tokens >= 2*second.tokens:
		return "mostly because " + first.what, first.advice
	}
	return both, ""
}

// ranksOfOneServer reports whether the workers are all ranks behind one URL.
func (r *Result) ranksOfOneServer() bool {
	ranked := slices.DeleteFunc(slices.Clone(r.Run.WorkerIDs), func(id analysis.WorkerID) bool { return id.Rank == analysis.None })
	return len(ranked) > 1 && !slices.ContainsFunc(r.Run.WorkerIDs, func(id analysis.WorkerID) bool { return id.Server != ranked[0].Server })
}
