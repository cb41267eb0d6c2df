package report

import (
	"cmp"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// SearchPage is the name of a search's page in its folder.
const SearchPage = "search.html"

// A searchView shows a search.
type searchView struct{ *capacity.Search }

// WriteSearch writes the page of a search to path, whole or not at all.
func WriteSearch(path string, search *capacity.Search) error {
	return searchView{search}.page().save(path)
}

func (s searchView) page() *page {
	p := &page{
		Title:    "Capacity for " + workloadName(s.First.Trace.Name),
		Subtitle: units.Counted(len(s.Trials), "trial"),
		Labels:   s.labels(), Facts: s.facts(), Findings: s.findings(), Warnings: s.Warnings(), Basis: noteOn(s.Worker),
	}
	p.Verdict, p.Tone = s.conclusion()
	if passed := s.Passed(); passed != nil {
		p.Tiles = s.tiles(passed)
	}
	slo, target := constantLimits(s.Targets.SLO), 100*s.Targets.Attainment
	attainment := func(w *metrics.Summary) *float64 {
		return cmp.Or(summary.LowerAttainment(w), stats.Ratio(w.SuccessCount, w.Turns()))
	}
	verdicts := []series{s.only(capacity.Pass).points("passed", 2, 100, attainment), s.only(capacity.Fail).points("failed", 1, 100, attainment)}
	for i, side := range s.sides() {
		if side.Search != nil {
			verdicts = append(verdicts, searchView{side.Search}.points(side.name+" worker", []int{3, 0}[i], 100, attainment))
		}
	}
	title, unit := describeAttainment(s.Targets)
	if s.Range != nil {
		p.Sections = []section{{"The range", []panel{{Wide: true, Table: s.sidesTable()}}}}
	}
	p.Sections = append(p.Sections, []section{
		{"Each trial", []panel{
			s.plot(title, axis{Label: unit + " (%)", Max: 100}, target, verdicts...),
			s.plot("Throughput", axis{Label: "output tokens/s"}, 0,
				s.points("all", 0, 1, func(w *metrics.Summary) *float64 { return w.OutputTokensPerS }),
				s.points("goodput", 2, 1, func(w *metrics.Summary) *float64 { return w.GoodputTokensPerS })),
			s.latencyPanel("TTFT", slo.TTFTS, func(w *metrics.Summary) *metrics.Stats { return &w.TTFT }),
			s.latencyPanel("TPOT", slo.TPOTS, func(w *metrics.Summary) *metrics.Stats { return &w.TPOT }),
		}},
		{"Trials, in the order of running", []panel{{Wide: true, Table: s.table()}}},
	}...)
	return p
}

// facts describes the set-up by the first trial.
func (s searchView) facts() []fact {
	settings := s.First.Setup
	if s.Vary == setup.VaryWorkers && settings.Cluster != nil {
		settings.Cluster = new(*settings.Cluster)
		settings.Cluster.Workers, settings.GPUs = 0, 0
	}
	return []fact{
		{"Varied", s.Vary.Unit()}, {"A trial", describeLoad(s.First, s.First.WarmupS, s.First.SteadyS)},
		{"Server", describeServer(&settings)}, {"Targets", s.targets()},
	}
}

// tiles names the trial's own value beside its figures, which are not those of the estimate.
func (s searchView) tiles(t *capacity.Trial) (tiles []tile) {
	if s.Estimate != nil && s.Complete {
		tiles = append(tiles, tile{"Plan on", s.Vary.Number(*s.Estimate), s.Vary.Unit() + ", " + s.uncertainty()})
		if day := s.day(); day != nil && s.Vary == setup.VaryRate {
			tiles = append(tiles, tile{"People", units.Count(day.UsersAt(*s.Estimate)), "whose busiest hour has that rate"})
		}
	}
	w, trial := &t.Summary.Windows.Steady, "in "+t.Folder+", at "+s.Vary.Describe(t.Value)
	tiles = append(tiles,
		tile{"Live sessions", number(t.LiveSessions), trial}, tile{"Output tokens/s", number(w.OutputTokensPerS), trial},
		tile{"TTFT p90", seconds(w.TTFT.P90), trial}, tile{"TPOT p90", seconds(w.TPOT.P90), trial})
	if each := t.Summary.PerGPU; each != nil {
		tiles = append(tiles, tile{"Live sessions per GPU", number(each.LiveSessions), trial})
	}
	return tiles
}

// only returns the search with just the trials of one verdict.
func (s searchView) only(verdict capacity.Verdict) searchView {
	some := *s.Search
	some.Trials = slices.DeleteFunc(slices.Clone(s.Trials), func(t capacity.Trial) bool { return t.Verdict != verdict })
	return searchView{&some}
}

// points leaves out the trials without a verdict, whose figures are this machine's.
func (s searchView) points(name string, colour int, scale float64, figure func(*metrics.Summary) *float64) series {
	points, x := series{Name: name, Colour: colour, Style: dots}, 0.0
	for _, trial := range slices.SortedStableFunc(slices.Values(s.Trials), func(a, b capacity.Trial) int { return cmp.Compare(a.Value, b.Value) }) {
		if trial.Verdict == capacity.None {
			continue
		}
		if value := figure(&trial.Summary.Windows.Steady); value != nil {
			x = justAfter(x, trial.Value)
			points.add(x, scale**value)
		}
	}
	return points
}

func (s searchView) latencyPanel(name string, limit float64, of func(*metrics.Summary) *metrics.Stats) panel {
	lines := []series{
		s.points("p50", 0, 1000, func(w *metrics.Summary) *float64 { return of(w).P50 }),
		s.points("p90", 1, 1000, func(w *metrics.Summary) *float64 { return of(w).P90 }),
		s.points("p99", 3, 1000, func(w *metrics.Summary) *float64 { return of(w).P99 }),
	}
	for _, line := range lines {
		for i, y := range line.Y {
			line.Y[i] = max(y, 1e-3) // a logarithmic axis has no 0
		}
	}
	return s.plot(name, axis{Label: name + " (ms)", Log: true}, 1000*limit, lines...)
}

// plot draws the trials against the varied setting, with the interval, and a target unless that is 0.
func (s searchView) plot(title string, y axis, target float64, lines ...series) panel {
	y.Limit = target
	return plot(title, "No trial has this figure.", chart{X: axis{Label: s.Vary.Unit()}, Y: y, Series: lines, Bands: s.band()})
}

func (s searchView) table() *table {
	t := &table{
		Head:  []string{"Trial", s.Vary.Unit(), "verdict", "attainment", "TTFT p90", "TPOT p90", "output tokens/s", "live sessions", "reason"},
		Words: map[int]bool{2: true, 8: true},
	}
	for _, trial := range s.Trials {
		w := &trial.Summary.Windows.Steady
		t.add(filepath.Base(trial.Folder), s.Vary.Number(trial.Value), string(trial.Verdict), percent(summary.LowerAttainment(w)),
			seconds(w.TTFT.P90), seconds(w.TPOT.P90), number(w.OutputTokensPerS), number(trial.Summary.MeanLiveSessions), trial.Reason)
		t.mark(2, map[capacity.Verdict]string{capacity.Pass: good, capacity.Fail: bad}[trial.Verdict], "")
		t.mark(0, "", reportLink(trial.Folder))
	}
	return t
}

// reportLink returns the URL of a run's page, given its folder as seen from the linking page.
func reportLink(dir string) string { return link(filepath.Join(dir, folder.ReportFile)) }

func link(path string) string { return (&url.URL{Path: filepath.ToSlash(path)}).String() }
