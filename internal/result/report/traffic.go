package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// PrintNotes writes for a terminal what the reader of real traffic skipped or had to assume.
func PrintNotes(stderr io.Writer, notes []string) {
	for _, note := range notes {
		fmt.Fprintln(stderr, "note:", plain(note))
	}
}

// period says when real traffic ran.
func (r runView) period() string {
	const layout = "2 Jan 2006, 15:04"
	from, dated := r.Run.Date(0)
	to, _ := r.Run.Date(r.Summary.Windows.Steady.WallClockS)
	if !dated {
		return "Over " + units.Length(r.Summary.Windows.Steady.WallClockS)
	}
	return fmt.Sprintf("From %s to %s UTC", from.Format(layout), to.Format(layout))
}

func describeTraffic(m *folder.Manifest) string {
	return fmt.Sprintf("%s in %s, read as %s", units.Counted(m.Trace.Requests, "request"), units.Counted(m.Trace.Sessions, "session"), m.Trace.Format) +
		when(len(m.OnlyModels) > 0, ", only for "+strings.Join(m.OnlyModels, " and "))
}

// addTrafficSections leaves out what only a run can show, such as its workers, and what the log has no times for.
func (r runView) addTrafficSections(add func(shown bool, title string, panels ...panel), charts *timeline, slo metrics.SLO) {
	steady := &r.Summary.Windows.Steady
	succeeded, streamed := steady.SuccessCount > 0, steady.TTFT.Count > 0
	only := func(shown bool, panels ...panel) []panel {
		if !shown {
			return nil
		}
		return panels
	}
	add(true, "Over time", slices.Concat(
		only(streamed, charts.latencyPanel("TTFT", analysis.TTFT, slo.TTFTS), charts.latencyPanel("TPOT", analysis.TPOT, slo.TPOTS)),
		only(succeeded, charts.latencyPanel("Latency", analysis.Latency, slo.LatencyS)), []panel{charts.loadPanel(), charts.ratePanel()})...)
	add(succeeded, "Hours", r.hoursPanels()...)
	add(succeeded, "Tasks, classes and models", r.tasksPanels()...)
	if t := r.Analysis.Attribution; t != nil {
		add(true, "Prefix cache", slices.Concat(
			[]panel{charts.hitsPanel(r.Analysis.Analysis), attributionPanel(t)}, only(t.Cached != nil, trafficIdlePanel(t)), only(t.LostByClient > 0, changesPanel(t)))...)
	}
	add(streamed, "Slow requests", append([]panel{r.causesPanel()}, only(len(r.listedSlow()) > 0, r.slowestPanel(charts))...)...)
	add(true, "Sessions", r.sessionsPanel(charts))
	add(succeeded, "Latency", slices.Concat(
		only(streamed, r.distributionPanel("TTFT", analysis.TTFT, slo.TTFTS), r.distributionPanel("TPOT", analysis.TPOT, slo.TPOTS)),
		[]panel{r.distributionPanel("Latency", analysis.Latency, slo.LatencyS)}, only(streamed && r.Analysis.HitRatio != nil, r.scatterPanel()),
		[]panel{{Title: "In the steady window", Table: latencyTable(steady)}})...)
	add(true, "Requests", r.requestsPanels()...)
	add(true, "Settings", r.trafficSettingsPanels()...)
}

func attributionPanel(t *analysis.Attribution) panel {
	p := panel{Title: "Where the prompt tokens went"}
	add := func(shown bool, label, class string, tokens int64) {
		if part := stats.Or(stats.Ratio(tokens, t.InputTokens), 0); shown {
			p.Bars = append(p.Bars, bar{label, units.Percent(part), class, 100 * part})
		}
	}
	add(t.Cached != nil, "Cached", "cached", stats.Or(t.Cached, 0))
	add(t.Unreported > 0, "Cached or lost: not reported", "neutral", t.Unreported)
	add(true, "Lost by the client", "lost", t.LostByClient)
	add(t.LostByServer != nil, "Lost by the server", "lost", stats.Or(t.LostByServer, 0))
	add(t.UsageOnlyRequests > 0 && t.Cached != nil, "Lost by either", "lost", t.LostUnattributed)
	add(t.Cached != nil, "Lost: rounding to blocks", "neutral", t.LostRounding)
	add(true, "New", "neutral", t.New)
	p.Note = fmt.Sprintf("Of %s tokens. The client lost what its session had sent before, by changing what precedes it.", units.Count(t.InputTokens)) +
		when(t.LostByServer != nil, " The server lost what a cache that never evicts would have held.") +
		when(t.UsageOnlyRequests > 0, " The log lacks the text of "+units.Counted(t.UsageOnlyRequests, "prompt")+", so a miss in one that grew may be either side's.")
	return p
}

func changesPanel(t *analysis.Attribution) panel {
	changes := &table{Head: []string{"Change", "requests", "tokens", "share of prefill", "worst request", "remedy"}, Words: map[int]bool{4: true, 5: true}}
	for _, kind := range t.RankedChanges() {
		loss := t.Client[kind]
		what, advice := verdict.DescribeChange(kind)
		changes.add(what, units.Count(loss.Requests), units.Count(loss.Tokens), percent(stats.Ratio(loss.Tokens, t.Prefilled())), loss.WorstRequest, advice)
	}
	return panel{Title: "What the client changed", Wide: true, Table: changes, Note: "A request is named by its file and line. report --csv has the prefix_change of each."}
}

func trafficIdlePanel(t *analysis.Attribution) panel {
	p := idleBars(t.ByIdleTime)
	switch {
	case p.Bars == nil:
	case t.LostUnattributed > 0:
		p.Note = "The share of the expected tokens that was lost, by either side. Loss that grows with the gap points to the server."
	default:
		p.Note += " What the client lost is left out."
	}
	return p
}

func lossesFact(t *analysis.Attribution) string {
	if t == nil {
		return ""
	}
	var changes []string
	for _, kind := range t.RankedChanges() {
		what, _ := verdict.DescribeChange(kind)
		changes = append(changes, units.Count(t.Client[kind].Tokens)+" to "+what)
	}
	return joinKnown(", ", units.Count(t.LostByClient)+" tokens by the client"+when(changes != nil, " ("+strings.Join(changes, ", ")+")"),
		when(t.LostByServer != nil, units.Count(stats.Or(t.LostByServer, 0))+" by the server"),
		when(t.UsageOnlyRequests > 0 && t.Cached != nil, units.Count(t.LostUnattributed)+" by either"))
}

func (r runView) trafficSettingsPanels() []panel {
	m := &r.Run.Manifest
	t := &table{Head: []string{"Setting", "value"}, Words: map[int]bool{1: true}}
	t.add("Source", m.Trace.Name)
	t.add("Digest", m.Trace.Digest)
	t.add("turnload", m.Version)
	for _, note := range m.Notes {
		t.add("Note", note)
	}
	return []panel{{Title: "To repeat this report", Wide: true, Code: units.ShellLine(m.CommandLine), Missing: "run.json holds no command line."}, {Wide: true, Table: t}}
}
