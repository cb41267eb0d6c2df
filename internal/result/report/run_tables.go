package report

import (
	"fmt"
	"slices"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

const stagesNote = "A turn belongs to the stage in which it was first sent. Recovery is the time from the end of a surge until TTFTs are as in the first stage."

func (r runView) stagesTable() *table {
	t := &table{Head: []string{"Stage", "length", "completed", "errored", "TTFT p50", "TTFT p90", "TPOT p50", "SLO", "recovery"}}
	attained := slices.Index(t.Head, "SLO")
	if r.Run.Targets.JudgesTasks() {
		t.Head[attained] = "attained"
	}
	for i, s := range r.Summary.Stages {
		recovery := ""
		switch {
		case s.RecoveryS != nil && *s.RecoveryS == 0:
			recovery = "at once"
		case s.RecoveryS != nil:
			recovery = units.Seconds(*s.RecoveryS)
		case s.AfterSurge:
			recovery = "not seen"
		}
		t.add(fmt.Sprintf("%d: %.4g sessions/s", i+1, s.Rate), units.Length(s.WallClockS), units.Count(s.SuccessCount), units.Count(s.ErrorCount),
			seconds(s.TTFT.P50), seconds(s.TTFT.P90), seconds(s.TPOT.P50), percent(summary.LowerAttainment(&s.Summary)), recovery)
		t.mark(attained, when(stats.Or(summary.LowerAttainment(&s.Summary), 1) < r.Run.Targets.Attainment, bad), "")
	}
	return t
}

func windowsTable(s *verdict.Summary) *table {
	t := &table{Head: []string{"Window", "length", "attempted", "completed", "errored", "cancelled", "skipped", "retried"}}
	add := func(name metrics.Window, w *metrics.Summary) {
		if name == metrics.Steady || w.WallClockS > 0 || w.RequestCount+w.SkippedCount > 0 {
			t.add(string(name), units.Length(w.WallClockS), units.Count(w.RequestCount), units.Count(w.SuccessCount),
				units.Count(w.ErrorCount), units.Count(w.CancelledCount), units.Count(w.SkippedCount), units.Count(w.RetryCount))
		}
	}
	if s.PrimingErrors > 0 {
		t.add("priming", units.Unknown, units.Unknown, units.Unknown, units.Count(s.PrimingErrors), units.Unknown, units.Unknown, units.Unknown)
	}
	add(metrics.Warmup, &s.Windows.Warmup)
	add(metrics.Steady, &s.Windows.Steady)
	add(metrics.Drain, &s.Windows.Drain)
	if s.Windows.Warmup.RetryCount+s.Windows.Steady.RetryCount+s.Windows.Drain.RetryCount == 0 {
		t.dropColumn(len(t.Head) - 1)
	}
	return t
}

func latencyTable(w *metrics.Summary) *table {
	t := &table{Head: []string{"Steady window", "mean", "p50", "p90", "p99", "max"}}
	add := func(name string, s metrics.Stats) {
		t.add(name, seconds(s.Mean), seconds(s.P50), seconds(s.P90), seconds(s.P99), seconds(s.Max))
	}
	add("TTFT", w.TTFT)
	// Without reasoning the first answer token is the first token.
	if w.FirstAnswer.Count > 0 && stats.Or(w.FirstAnswer.Mean, 0) != stats.Or(w.TTFT.Mean, 0) {
		add("First answer", w.FirstAnswer)
	}
	add("TPOT", w.TPOT)
	if w.ITL.Count > 0 {
		add("ITL", w.ITL)
	}
	add("Latency", w.Latency)
	if w.DispatchLag.Count > 0 {
		add("Dispatch lag", w.DispatchLag)
	}
	return t
}

func throughputTable(s *verdict.Summary) *table {
	t := &table{Head: []string{"Steady window", "live sessions", "requests/s", "input tokens/s", "output tokens/s", "goodput tokens/s"}}
	add := func(name string, load summary.Throughput) {
		t.add(name, number(load.LiveSessions), number(load.RequestsPerS), number(load.InputTokensPerS), number(load.OutputTokensPerS), number(load.GoodputTokensPerS))
	}
	add("In all", s.Throughput(1))
	if s.PerGPU != nil {
		add(fmt.Sprintf("Per GPU, of %d", s.PerGPU.GPUs), s.PerGPU.Throughput)
	}
	return t
}

func workersTable(kind string, workers []analysis.Worker) *table {
	t := &table{Head: []string{kind, "requests", "share", "errors", "input tokens", "share of prefill", "output tokens", "hit ratio", "expected", "TTFT p50", "TTFT p90", "TPOT p90", "latency p90"}}
	for _, w := range workers[:min(maxWorkers, len(workers))] {
		t.add(workerName(w.Name), units.Count(w.RequestCount), percent(w.RequestShare), units.Count(w.ErrorCount),
			units.Count(w.TotalInputTokens), percent(w.PrefillShare), units.Count(w.TotalOutputTokens),
			percent(w.HitRatio), percent(w.ExpectedHitRatio), seconds(w.TTFT.P50), seconds(w.TTFT.P90), seconds(w.TPOT.P90), seconds(w.Latency.P90))
	}
	if len(workers) > maxWorkers {
		t.add(fmt.Sprintf("and %d more in analysis.json", len(workers)-maxWorkers))
	}
	return t
}
