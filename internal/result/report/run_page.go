package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

const (
	good = "good"
	bad  = "bad"
	// doubtful is neither: a verdict that is inconclusive, or a pass that is not the whole story.
	doubtful = "doubtful"

	// maxWorkers bounds the workers that the page names.
	maxWorkers = 512

	idleTitle = "Loss by idle time before the turn"
	noSuccess = "No request of the steady window succeeded."
	noWorkers = "No request names its worker. Run with several --endpoint or with --worker-header, or report with --breakdown."
	noHits    = "The cached tokens of each request are unknown. Have the server report them or, in a disaggregated cluster, report with --breakdown."
)

func (r runView) page() *page {
	p := &page{
		Title: workloadTitle(&r.Run.Manifest), Subtitle: r.subtitle(), Labels: r.Summary.Labels(), Facts: r.setUp(), Basis: noteOn(r.Summary.Basis),
		Findings: r.Analysis.Findings, Warnings: r.Summary.Warnings, Tiles: r.tiles(),
	}
	p.Verdict, p.Tone = showVerdict(r.Summary, r.Run.Targets)
	if p.Tone == good && r.Analysis.EndsInTrouble() {
		p.Tone = doubtful
	}
	add := func(shown bool, title string, panels ...panel) {
		if shown && len(panels) > 0 {
			p.Sections = append(p.Sections, section{title, panels})
		}
	}
	if r.Summary.PolicyComparison != nil {
		add(true, "Policies", panel{Wide: true, Table: r.policiesTable(), Note: r.policiesNote()})
	}
	// The verdict says why there are none, and empty panels would give advice that does not apply.
	sent, succeeded := len(r.Run.Requests) > 0, r.Summary.Completed.Steady > 0
	charts, slo := newTimeline(r.Run, r.Analysis.Analysis), constantLimits(r.Run.Targets.SLO)
	add(sent && len(r.Summary.Stages) > 0, "Stages", panel{Wide: true, Table: r.stagesTable(), Note: stagesNote})
	add(sent, "Events", r.eventsPanels(charts)...)
	if r.Run.IsRealTraffic() {
		r.addTrafficSections(add, charts, slo)
		return p
	}
	add(r.Summary.Successes() > 0, "Over time",
		charts.latencyPanel("TTFT", analysis.TTFT, slo.TTFTS), charts.loadPanel(), charts.latencyPanel("TPOT", analysis.TPOT, slo.TPOTS), charts.ratePanel())
	add(sent && r.Summary.Successes() == 0, "Over time", charts.loadPanel(), charts.ratePanel())
	add(succeeded, "Hours", r.hoursPanels()...)
	add(succeeded, "Tasks, classes and models", r.tasksPanels()...)
	slow := []panel{r.causesPanel(), r.firstTokenPanel()}
	if len(r.listedSlow()) > 0 {
		slow = append(slow, r.slowestPanel(charts))
	}
	add(succeeded, "Slow requests", slow...)
	add(sent, "Sessions", r.sessionsPanel(charts))
	add(succeeded, "Workers", append(r.workersPanels(), charts.poolPanel(), charts.queuePanel())...)
	add(succeeded, "Prefix cache", charts.hitsPanel(r.Analysis.Analysis), r.reusePanel(), charts.poolUsePanel(), r.idlePanel())
	add(succeeded, "Latency",
		r.distributionPanel("TTFT", analysis.TTFT, slo.TTFTS), r.distributionPanel("TPOT", analysis.TPOT, slo.TPOTS),
		r.scatterPanel(), panel{Title: "In the steady window", Table: latencyTable(&r.Summary.Windows.Steady)})
	add(true, "Requests", r.requestsPanels()...)
	add(true, "Settings", r.settingsPanels()...)
	return p
}

func (r runView) requestsPanels() []panel {
	panels := []panel{{Title: "By window", Wide: true, Table: windowsTable(r.Summary)}}
	if r.Summary.Completed.Steady > 0 {
		panels = append(panels, panel{Title: "Throughput", Wide: true, Table: throughputTable(r.Summary), Note: "Input tokens include the cached ones."})
	}
	return append(panels, r.errorsPanel())
}

// showVerdict returns the line and the tone of a run's verdict.
func showVerdict(s *verdict.Summary, targets setup.Targets) (text, tone string) {
	v, warned := s.Verdict, len(s.Warnings) > 0 && s.Completed.Steady > 0
	_, missedInAnHour := s.WorstHour.Missed(targets.Attainment)
	switch {
	case v.State == verdict.Missed || v.State == verdict.GaveUp || v.State == verdict.NothingSucceeded:
		return v.Text, bad
	case v.State == verdict.Inconclusive:
		return v.Text, doubtful
	case v.State == verdict.Passed && (warned || missedInAnHour != "" || s.Basis.Label() != ""):
		tone = doubtful
	case v.State == verdict.Passed:
		tone = good
	}
	return v.Text + when(warned, " Read the warnings before trusting the figures."), tone
}

func (r runView) firstTokenPanel() panel {
	p, f := panel{Title: "Where the first token's time went", Missing: r.Analysis.FirstTokenUnknown}, r.Analysis.FirstToken
	if f == nil {
		return p
	}
	names, seconds := firstTokenParts(f)
	for i, name := range names {
		p.Bars = append(p.Bars, bar{Label: capitalized(name), Value: units.Seconds(seconds[i]), Percent: 100 * seconds[i] / max(f.TTFTS, 1e-9)})
	}
	p.Note = "Of a mean TTFT of " + units.Seconds(f.TTFTS) + ", by the step logs. Before the engine are gateways, the network and the API server, which tokenizes."
	if f.Source == analysis.ByHistograms {
		p.Note = "Of a mean TTFT of " + units.Seconds(f.TTFTS) + ", by the workers' histograms. Before the engine are gateways and the network; elsewhere are tokenizing and the wait for the step under way."
	}
	return p
}

func (r runView) tiles() []tile {
	w := &r.Summary.Windows.Steady
	if w.SuccessCount == 0 {
		return nil
	}
	output, live := number(w.RequestsPerS)+" requests/s", units.Count(r.Summary.SessionsArrived)+" arrived"
	if each := r.Summary.PerGPU; each != nil {
		output, live = number(each.OutputTokensPerS)+" per GPU", number(each.LiveSessions)+" per GPU"
	}
	tiles := []tile{
		{"TTFT p90", seconds(w.TTFT.P90), "p50 " + seconds(w.TTFT.P50) + " · p99 " + seconds(w.TTFT.P99)},
		{"TPOT p90", seconds(w.TPOT.P90), "p50 " + seconds(w.TPOT.P50) + " · p99 " + seconds(w.TPOT.P99)},
		{"Cache hit ratio", percent(r.Analysis.HitRatio), r.ExpectedHits() + " expected"},
		{"Output tokens/s", number(w.OutputTokensPerS), output},
		{"Live sessions", number(r.Summary.MeanLiveSessions), live},
	}
	if r.Run.IsRealTraffic() && w.TTFT.Count == 0 {
		tiles = slices.Replace(tiles, 0, 2, tile{"Latency p90", seconds(w.Latency.P90), "p50 " + seconds(w.Latency.P50) + " · p99 " + seconds(w.Latency.P99)})
	}
	tiles = append(tiles, r.tasksTiles()...)
	if w.SLOAttainment != nil {
		return append(tiles, tile{"SLO attainment", percent(w.SLOAttainment), "goodput " + number(w.GoodputTokensPerS) + " tokens/s"})
	}
	return append(tiles, tile{"Errors", units.Count(w.ErrorCount), "of " + units.Counted(w.RequestCount, "request")})
}

func (r runView) causesPanel() panel {
	slow := &r.Analysis.SlowRequests
	p := panel{Title: "Why the slowest 5% were slow", Missing: noSuccess}
	if slow.Basis == analysis.BasisSLO {
		p = panel{Title: "Why requests missed the SLO", Missing: "Every request" + when(slow.CutInTime > 0, " that finished") + " met the SLO."}
	}
	if slow.Count == 0 {
		return p
	}
	for _, cause := range slow.Ranked() {
		count, class := slow.Causes[cause], when(cause == analysis.Unknown, "neutral")
		p.Bars = append(p.Bars, bar{causeName(cause), units.Count(count), class, 100 * (float64(count) / float64(slow.Count))})
	}
	if i := r.Analysis.Interference; r.Analysis.InterferenceIndex != nil {
		p.Note = fmt.Sprintf("Interference index %s: TPOT p90 was %s for the %s that overlapped another's prefill, and %s for the other %s.",
			number(r.Analysis.InterferenceIndex), seconds(i.Overlapped.P90), units.Counted(i.Overlapped.Count, "request"), seconds(i.Clean.P90), units.Count(i.Clean.Count))
	} else if i == nil && !r.Run.IsRealTraffic() {
		p.Note = "With step logs (" + logsFlag(r.Run) + "), every preemption and stall would show."
	}
	return p
}

// logsFlag names the flag that would give a run its step logs and KV snapshots.
func logsFlag(run *analysis.Run) string {
	if run.Virtual {
		return "--step-logs"
	}
	return "--engine-logs"
}

func causeName(cause analysis.Cause) string {
	name := strings.ReplaceAll(cause.String(), "_", " ")
	// A queue may be on every worker.
	name = strings.TrimPrefix(name, "hot worker ")
	return capitalized(name)
}

func (r runView) reusePanel() panel {
	p, reuse := panel{Title: "Where the prompt tokens went", Missing: noHits}, r.Analysis.Reuse
	if reuse == nil {
		return p
	}
	add := func(label, class string, tokens int64) {
		part := stats.Or(stats.Ratio(tokens, reuse.Total()), 0)
		p.Bars = append(p.Bars, bar{label, units.Percent(part), class, 100 * part})
	}
	add("Cached: the session's history", "cached", reuse.CachedOwn)
	add("Cached: shared with others", "cached", reuse.CachedShared)
	add("Lost: on another worker", "lost", reuse.LostMoved-reuse.LostReplies)
	if r.Analysis.Disaggregated {
		add("Lost: reply on a decode worker", "lost", reuse.LostReplies)
	}
	add("Lost: evicted", "lost", reuse.LostEvicted)
	if reuse.LostWithWorker > 0 {
		add("Lost: its worker went down", "lost", reuse.LostWithWorker)
	}
	add("Lost: cause not shown", "lost", reuse.LostUnattributed)
	add("Lost: rounding to blocks", "neutral", reuse.LostRounding)
	if reuse.LostNoCheckpoint > 0 {
		add("Lost: no checkpoint there", "neutral", reuse.LostNoCheckpoint)
	}
	add("New", "neutral", reuse.New)
	p.Note = fmt.Sprintf("Of %s tokens. A lost token is one that a single cache that never evicts would have held.", units.Count(reuse.Total()))
	if tiers := tiersFact(r.Analysis.HitsByTier); tiers != "" {
		p.Note += " By the workers' counters: " + tiers + "."
	}
	if blocks := blockFact(r.Analysis.Analysis); blocks != "" {
		p.Note += " Here " + blocks + "."
	}
	return p
}

func (r runView) idlePanel() panel {
	if r.Analysis.Reuse == nil {
		return panel{Title: idleTitle, Missing: noHits}
	}
	return idleBars(r.Analysis.Reuse.ByIdleTime)
}

func idleBars(bands analysis.IdleBands) panel {
	p := panel{Title: idleTitle, Missing: "No session had a second turn in the steady window."}
	for _, band := range bands {
		label := fmt.Sprintf("%g s or more", band.FromS)
		if band.ToS != nil {
			label = fmt.Sprintf("%g to %g s", band.FromS, *band.ToS)
		}
		if band.LostRatio != nil {
			p.Bars = append(p.Bars, bar{label, percent(band.LostRatio) + " in " + units.Counted(band.Requests, "turn"), "lost", 100 * *band.LostRatio})
			p.Note = "The share of the expected tokens that was lost. Loss after short gaps points to routing, and loss that grows with the gap to eviction."
		}
	}
	return p
}

func (r runView) workersPanels() []panel {
	a := r.Analysis
	if a.Workers == nil {
		return []panel{{Wide: true, Missing: noWorkers}}
	}
	panels := []panel{{Wide: true, Table: workersTable("Worker", a.Workers)}}
	if a.HotspotIndex != nil && len(a.Workers) > 1 {
		panels[0].Note = fmt.Sprintf("Hotspot index %s: the highest TTFT p90 over the median of them.", hotspot(a.Analysis))
	}
	if len(a.DecodeWorkers) > 0 {
		panels[0].Table.Head[0] = "Prefill worker"
		panels = append(panels, panel{Wide: true, Table: workersTable("Decode worker", a.DecodeWorkers)})
	}
	return panels
}

// hotspot spells the hotspot index with its interval.
func hotspot(a *analysis.Analysis) string {
	if a.HotspotInterval == nil {
		return number(a.HotspotIndex)
	}
	return fmt.Sprintf("%s (90%% interval %s to %s)", number(a.HotspotIndex), units.Number(a.HotspotInterval.Low), units.Number(a.HotspotInterval.High))
}

func (r runView) errorsPanel() panel {
	p := panel{Title: "Errors, in priming and all windows", Wide: true, Missing: "No request failed."}
	if r.Run.IsRealTraffic() {
		p.Title = "Errors"
	}
	if len(r.Run.Errors) > 0 {
		p.Table = &table{Head: []string{"Kind", "HTTP status", "requests", "first message"}, Words: map[int]bool{3: true}}
	}
	for _, group := range r.Run.Errors {
		status := units.Unknown
		if group.HTTPStatus != 0 {
			status = fmt.Sprint(group.HTTPStatus)
		}
		p.Table.add(clip(string(group.Kind), 30), status, units.Count(group.Count), group.First)
	}
	return p
}
