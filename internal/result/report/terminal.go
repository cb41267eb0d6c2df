package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// Print writes the summary of a run for a terminal. The findings come last.
func Print(stdout io.Writer, r *Result) error {
	var s screen
	s.paragraph("", strings.Join(append([]string{workloadTitle(&r.run.Manifest)}, bracketed(labels(r.Summary))...), " "))
	s.blank()
	s.table(windowsTable(r.Summary))
	s.blank()
	s.table(latencyTable(&r.Summary.Windows.Steady))
	s.blank()
	for _, f := range r.facts() {
		s.paragraph(fmt.Sprintf("  %-12s", f.Name), f.Text)
	}
	for _, sentence := range r.Summary.Missed {
		s.paragraph("  MISSED      ", sentence)
	}
	if r.Analysis != nil {
		s.blank()
		for _, sentence := range r.Analysis.Findings {
			s.paragraph("* ", sentence)
		}
	}
	return s.flush(stdout)
}

// PrintWarnings writes the warnings of a run for a terminal.
func PrintWarnings(stderr io.Writer, s *summary.Summary) { printWarnings(stderr, s.Warnings) }

func printWarnings(stderr io.Writer, warnings []folder.Warning) {
	var s screen
	for _, warning := range warnings {
		// Unwrapped, so that a log can be searched for a message.
		s.text.WriteString("warning: " + plain(warning.Code) + ": " + plain(warning.Message) + "\n")
	}
	_ = s.flush(stderr) // there is nowhere left to report that
}

func workloadName(trace string) string {
	if trace == "built-in" {
		return "the built-in workload"
	}
	return trace
}

func workloadTitle(m *folder.Manifest) string {
	name := workloadName(m.Trace.Name)
	title := "Replay of " + name
	if m.Command == folder.CommandSRR {
		title = fmt.Sprintf("%.4g sessions/s of %s", m.Settings.Rate, name)
	} else if m.Settings.Concurrency > 0 {
		title += fmt.Sprintf(", %s at a time", units.Counted(m.Settings.Concurrency, "session"))
	}
	if m.Shard != nil {
		title += fmt.Sprintf(", shard %d/%d", m.Shard.Index, m.Shard.Count)
	}
	return plain(title)
}

// labels returns what a reader must know before any figure.
func labels(s *summary.Summary) (words []string) {
	if s.Simulated {
		words = append(words, "simulated")
	}
	if s.Interrupted {
		words = append(words, "interrupted")
	}
	return words
}

func bracketed(words []string) []string {
	for i := range words {
		words[i] = "[" + words[i] + "]"
	}
	return words
}

func length(seconds float64) string {
	if seconds < 60 {
		return units.Seconds(seconds)
	}
	return folder.Duration(min(seconds, 1e9)).Round(time.Second).String()
}

func windowsTable(s *summary.Summary) *table {
	t := &table{Head: []string{"Window", "length", "attempted", "completed", "errored", "cancelled", "skipped"}}
	add := func(name metrics.Window, w *metrics.Summary) {
		if name == metrics.Steady || w.WallClockS > 0 || w.RequestCount+w.SkippedCount > 0 {
			t.add(string(name), length(w.WallClockS), units.Count(w.RequestCount), units.Count(w.SuccessCount),
				units.Count(w.ErrorCount), units.Count(w.CancelledCount), units.Count(w.SkippedCount))
		}
	}
	add(metrics.Warmup, &s.Windows.Warmup)
	add(metrics.Steady, &s.Windows.Steady)
	add(metrics.Drain, &s.Windows.Drain)
	return t
}

func latencyTable(w *metrics.Summary) *table {
	t := &table{Head: []string{"Steady window", "mean", "p50", "p90", "p99", "max"}}
	add := func(name string, s metrics.Stats) {
		t.add(name, seconds(s.Mean), seconds(s.P50), seconds(s.P90), seconds(s.P99), seconds(s.Max))
	}
	add("TTFT", w.TTFT)
	add("TPOT", w.TPOT)
	add("Latency", w.Latency)
	add("Dispatch lag", w.DispatchLag)
	return t
}

func seconds(x *float64) string { return units.Maybe(units.Seconds, x) }
func percent(x *float64) string { return units.Maybe(units.Percent, x) }
func number(x *float64) string  { return units.Maybe(units.Number, x) }

// A fact is one labelled line of a summary.
type fact struct{ Name, Text string }

func (r *Result) facts() []fact {
	steady := &r.Summary.Windows.Steady
	facts := []fact{
		{"Throughput", fmt.Sprintf("%s requests/s, %s input tokens/s, %s output tokens/s",
			number(steady.RequestsPerS), number(steady.InputTokensPerS), number(steady.OutputTokensPerS))},
		{"Sessions", r.sessionsFact()},
		{"Cache", r.cacheFact()},
		{"Workers", r.workersFact()},
		{"SLO", r.sloFact()},
		{"Errors", errorsFact(steady)},
	}
	if steady.Amplification != nil {
		facts = append(facts, fact{"Wall clock", fmt.Sprintf("%s times the trace's span of %s", number(steady.Amplification), length(*steady.TraceSpanS))})
	}
	if miss := steady.InputLengthError; miss != nil && (*miss > 0 || r.run.Settings.API == "chat") {
		facts = append(facts, fact{"Prompts", percent(miss) + " mean length error, by the server's count"})
	}
	facts = slices.DeleteFunc(facts, func(f fact) bool { return f.Text == "" })
	if r.Analysis != nil {
		facts = append(facts, logFacts(&r.Analysis.Logs)...)
	}
	return facts
}

func (r *Result) sessionsFact() string {
	text := units.Count(r.Summary.SessionsArrived) + " arrived"
	if live := r.Summary.MeanLiveSessions; live != nil {
		text += ", " + number(live) + " live on average"
	}
	if r.Analysis != nil && r.Analysis.Sequentiality.Violations == 0 {
		text += ", all turns in sequence"
	}
	return text
}

func (r *Result) hitRatio() *float64 {
	if r.Analysis == nil {
		return r.Summary.Windows.Steady.PrefixCacheHitRatio
	}
	return r.Analysis.HitRatio
}

func (r *Result) cacheFact() string {
	if r.Summary.Completed.Steady == 0 {
		return ""
	}
	if r.hitRatio() == nil {
		return "hit ratio unknown, " + r.run.ExpectedHits() + " expected"
	}
	source := ""
	if r.Analysis != nil {
		source = map[analysis.CacheSource]string{
			analysis.FromBreakdown: " on the prefill workers", analysis.FromMetrics: " by the workers' counters",
		}[*r.Analysis.CacheSource]
	}
	return fmt.Sprintf("%s hit ratio%s, %s expected", percent(r.hitRatio()), source, r.run.ExpectedHits())
}

func (r *Result) workersFact() string {
	a := r.Analysis
	if a == nil {
		return ""
	}
	var parts []string
	if len(a.DecodeWorkers) > 0 {
		parts = append(parts, fmt.Sprintf("%d prefill and %d decode", len(a.Workers), len(a.DecodeWorkers)))
	} else if len(a.Workers) > 0 {
		parts = append(parts, fmt.Sprintf("%d in use", len(a.Workers)))
	}
	if a.HotspotIndex != nil && len(a.Workers) > 1 {
		parts = append(parts, "hotspot index "+number(a.HotspotIndex))
	}
	if a.InterferenceIndex != nil {
		parts = append(parts, "interference index "+number(a.InterferenceIndex))
	}
	return strings.Join(parts, ", ")
}

func (r *Result) sloFact() string {
	steady, targets := &r.Summary.Windows.Steady, r.run.Targets
	if steady.SLOAttainment == nil {
		return ""
	}
	return fmt.Sprintf("%s attained (target %.4g%%), goodput %s tokens/s; %s",
		percent(steady.SLOAttainment), 100*targets.Attainment, number(steady.GoodputTokensPerS), describeSLO(targets.SLO))
}

func describeSLO(slo metrics.SLO) string {
	var limits []string
	if slo.PrefillRate > 0 {
		limits = append(limits, fmt.Sprintf("TTFT within %s plus the input at %s tokens/s", units.Seconds(slo.TTFTS), units.Number(slo.PrefillRate)))
	} else if slo.TTFTS > 0 {
		limits = append(limits, "TTFT within "+units.Seconds(slo.TTFTS))
	}
	if slo.TPOTS > 0 {
		limits = append(limits, "TPOT within "+units.Seconds(slo.TPOTS))
	}
	if slo.LatencyS > 0 {
		limits = append(limits, "latency within "+units.Seconds(slo.LatencyS))
	}
	return strings.Join(limits, ", ")
}

func errorsFact(w *metrics.Summary) string {
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(w.Errors)) {
		parts = append(parts, units.Count(w.Errors[kind])+" "+string(kind))
	}
	return strings.Join(parts, ", ")
}

// logFacts reports the rows that are in no figure.
func logFacts(logs *analysis.Logs) (facts []fact) {
	add := func(name string, log *analysis.Log, unreadable string) {
		if log == nil || log.Unreadable+log.Unjoined+log.Uncovered == 0 {
			return
		}
		text := units.Counted(log.Rows, "row") + " read"
		if log.Unjoined > 0 {
			text += ", " + units.Count(log.Unjoined) + " of them with requests that have no record"
		}
		if log.Uncovered > 0 {
			text += ", none for " + units.Counted(log.Uncovered, "steady request")
		}
		if log.Unreadable > 0 {
			text += fmt.Sprintf(", %s %s; the first: %s", units.Count(log.Unreadable), unreadable, log.FirstError)
		}
		facts = append(facts, fact{name, text})
	}
	add("Breakdown", logs.Breakdown, "unreadable")
	add("Step logs", logs.Steps, "unreadable")
	add("KV logs", logs.KVSnapshots, "unreadable")
	add("Scrapes", logs.Scrapes, "failed")
	add("Priming", logs.Priming, "unreadable")
	return facts
}
