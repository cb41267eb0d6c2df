package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// A fact is one labelled line of a summary.
type fact struct{ Name, Text string }

func (r runView) facts() []fact {
	steady, a := &r.Summary.Windows.Steady, r.Analysis.Analysis
	miss := steady.InputLengthError
	facts := []fact{
		{"Throughput", describeRates(r.Summary.Throughput(1))},
		{"Per GPU", perGPUFact(r.Summary.PerGPU)},
		{"Sessions", r.sessionsFact()},
		{"Cache", when(steady.SuccessCount > 0, r.cacheFact(a))},
		{"Lost cache", lossesFact(a.Attribution)},
		{"Tiers", tiersFact(a.HitsByTier)},
		{"Blocks", blockFact(a)},
		{"First token", r.firstTokenFact()},
		{"Workers", workersFact(a)},
		{"SLO", r.sloFact()},
		{"Tasks", r.tasksFact()},
		{"Errors", verdict.DescribeErrors(steady)},
		{"Retries", when(r.Run.Retries > 0 && steady.ErrorCount > 0, retriesFact(steady))},
		{"Wall clock", when(steady.Amplification != nil, number(steady.Amplification)+" times the trace's span of "+units.Maybe(units.Length, steady.TraceSpanS))},
		{"Prompts", when(miss != nil && (*miss > 0 || r.Run.API == "chat"), percent(miss)+" mean length error, by the server's count")},
	}
	return slices.DeleteFunc(append(facts, logFacts(&a.Logs)...), func(f fact) bool { return f.Text == "" })
}

func retriesFact(w *metrics.Summary) string {
	return fmt.Sprintf("%s of %s sent again; %s succeeded on a retry, and %s failed for good",
		units.Count(w.RetryCount), units.Counted(w.ErrorCount, "failed request"), units.Counted(w.RecoveredCount, "turn"), units.Count(w.FailedTurns()))
}

func describeRates(t summary.Throughput) string {
	return when(t.RequestsPerS != nil,
		fmt.Sprintf("%s requests/s, %s input tokens/s, %s output tokens/s", number(t.RequestsPerS), number(t.InputTokensPerS), number(t.OutputTokensPerS)))
}

func perGPUFact(each *summary.PerGPU) string {
	if each == nil || each.RequestsPerS == nil {
		return ""
	}
	return fmt.Sprintf("%s, %s live sessions, over %s", describeRates(each.Throughput), number(each.LiveSessions), units.Counted(each.GPUs, "GPU"))
}

func (r runView) sessionsFact() string {
	compactions := r.Summary.Windows.Steady.CompactionCount
	return joinKnown(", ", units.Count(r.Summary.SessionsArrived)+" arrived",
		when(r.Summary.MeanLiveSessions != nil, number(r.Summary.MeanLiveSessions)+" live on average"),
		when(compactions > 0, units.Counted(compactions, "compaction")),
		when(r.Analysis.Sequentiality.Violations == 0 && !r.Run.IsRealTraffic(), "all turns in sequence"))
}

func (r runView) cacheFact(a *analysis.Analysis) string {
	if a.HitRatio == nil {
		return "hit ratio unknown, " + r.ExpectedHits() + " expected"
	}
	by := map[analysis.CacheSource]string{analysis.FromBreakdown: " on the prefill workers", analysis.FromMetrics: " by the workers' counters"}
	return fmt.Sprintf("%s hit ratio%s, %s expected", percent(a.HitRatio), by[stats.Or(a.CacheSource, analysis.FromUsage)], r.ExpectedHits())
}

func workersFact(a *analysis.Analysis) string {
	var parts []string
	if len(a.DecodeWorkers) > 0 {
		parts = append(parts, fmt.Sprintf("%d prefill and %d decode", len(a.Workers), len(a.DecodeWorkers)))
	} else if len(a.Workers) > 0 {
		parts = append(parts, fmt.Sprintf("%d in use", len(a.Workers)))
	}
	if a.HotspotIndex != nil && len(a.Workers) > 1 {
		parts = append(parts, "hotspot index "+hotspot(a), requestShares(a.Workers))
	}
	if a.InterferenceIndex != nil {
		parts = append(parts, "interference index "+number(a.InterferenceIndex))
	}
	return strings.Join(parts, ", ")
}

func requestShares(workers []analysis.Worker) string {
	least, most := 1.0, 0.0
	for _, w := range workers {
		least, most = min(least, stats.Or(w.RequestShare, 0)), max(most, stats.Or(w.RequestShare, 0))
	}
	if units.Percent(least) == units.Percent(most) {
		return "each with " + units.Percent(most) + " of the requests"
	}
	return fmt.Sprintf("each with %s to %s of the requests", units.Percent(least), units.Percent(most))
}

func (r runView) sloFact() string {
	steady, targets := &r.Summary.Windows.Steady, r.Run.Targets
	if steady.SLOAttainment == nil {
		return ""
	}
	return fmt.Sprintf("%s attained (target %.4g%%), goodput %s tokens/s; %s",
		percent(steady.SLOAttainment), 100*targets.Attainment, number(steady.GoodputTokensPerS), describeSLO(targets.SLO))
}

func describeSLO(slo metrics.SLO) string {
	return joinKnown(", ",
		when(slo.TTFTS > 0 || slo.PrefillRate > 0, "TTFT within "+units.Seconds(slo.TTFTS))+
			when(slo.PrefillRate > 0, " plus the input at "+units.Number(slo.PrefillRate)+" tokens/s"),
		when(slo.TPOTS > 0, "TPOT within "+units.Seconds(slo.TPOTS)),
		when(slo.LatencyS > 0, "latency within "+units.Seconds(slo.LatencyS)))
}

// firstTokenParts returns the known parts of the mean TTFT, in the order in which they pass.
func firstTokenParts(f *analysis.FirstToken) (names []string, seconds []float64) {
	other := "elsewhere in the server"
	if f.QueueS == nil && f.PrefillS == nil {
		other = "in the server"
	}
	for _, part := range []struct {
		name    string
		seconds *float64
	}{{"before the engine", &f.BeforeEngineS}, {"in its queue", f.QueueS}, {"in prefill", f.PrefillS}, {"in the handover", f.HandoverS}, {other, f.OtherS}} {
		if part.seconds != nil {
			names, seconds = append(names, part.name), append(seconds, *part.seconds)
		}
	}
	return names, seconds
}

func (r runView) firstTokenFact() string {
	f := r.Analysis.FirstToken
	if f == nil {
		return ""
	}
	parts, seconds := firstTokenParts(f)
	// Those are of the attempt that succeeded, and the parts must add up to the summary's mean.
	if r.Summary.Windows.Steady.RecoveredCount > 0 {
		lost := analysis.Describe(r.Run.Requests, func(request *analysis.Request) float64 { return analysis.TTFT(request) - request.TTFT })
		parts, seconds = slices.Insert(parts, 0, "in failed attempts and back-off"), slices.Insert(seconds, 0, stats.Or(lost.Mean, 0))
	}
	for i := range parts {
		parts[i] = units.Seconds(seconds[i]) + " " + parts[i]
	}
	return "on average " + strings.Join(parts, ", ")
}

func tiersFact(t *analysis.Tiers) string {
	if t == nil {
		return ""
	}
	from := func(share float64, tier string) string { return when(share > 0, units.Percent(share)+" from "+tier) }
	return joinKnown(", ", units.Percent(t.GPU)+" of prompt tokens from the GPU",
		from(t.Host, "host memory"), from(t.Storage, "storage"), from(t.Peer, "other workers"), from(t.External, "a connector"))
}

// blockFact speaks up for a block other than the usual.
func blockFact(a *analysis.Analysis) string {
	if a.Reuse == nil || a.EngineBlock <= analysis.DefaultEngineBlock && !a.DropsLastBlock {
		return ""
	}
	text := "hits end on multiples of " + units.Counted(a.EngineBlock, "token") + map[analysis.BlockSource]string{
		analysis.BlockByHits: ", by their own lengths (--engine-block overrides that)", analysis.BlockByMetrics: ", by /metrics",
	}[a.EngineBlockSource]
	return text + when(a.DropsLastBlock, ", and one block early, as under EAGLE or MTP speculation")
}

// logFacts reports the rows that the figures leave out.
func logFacts(logs *analysis.Logs) (facts []fact) {
	add := func(name string, log *analysis.Log, unreadable string) {
		if log == nil || log.Unreadable+log.Unjoined+log.Uncovered+log.Dropped == 0 {
			return
		}
		facts = append(facts, fact{name, joinKnown(", ", units.Counted(log.Rows, "row")+" read",
			when(log.Unjoined > 0, units.Count(log.Unjoined)+" of them with requests that have no record"),
			when(log.Uncovered > 0, "none for "+units.Counted(log.Uncovered, "steady request")+
				when(log.OutsideRun > 0, " ("+units.Count(log.OutsideRun)+" are from another time: is it this run's log, and is its clock right?)")),
			when(log.Dropped > 0, units.Count(log.Dropped)+" more dropped by the writer"),
			when(log.Unreadable > 0, fmt.Sprintf("%s %s; the first: %s", units.Count(log.Unreadable), unreadable, log.FirstError)))})
	}
	add("Breakdown", logs.Breakdown, "unreadable")
	add("Step logs", logs.Steps, "unreadable")
	add("KV logs", logs.KVSnapshots, "unreadable")
	add("Scrapes", logs.Scrapes, "failed")
	add("Priming", logs.Priming, "unreadable")
	add("Events", logs.Events, "unreadable")
	return facts
}
