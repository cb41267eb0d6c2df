package report

import (
	"cmp"
	"io"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// A searchView shows a search.
type searchView struct{ *capacity.Search }

// SearchPage writes the page of a search.
func SearchPage(w io.Writer, search *capacity.Search) error {
	s := searchView{search}
	p := &page{
		Title:    "Capacity for " + workloadName(s.Workload),
		Subtitle: units.Counted(len(s.Trials), "trial"),
		Facts:    []fact{{"Varied", s.Vary.Unit()}, {"Targets", s.targets()}},
		Labels:   s.labels(), Findings: s.findings(),
	}
	p.Verdict, p.Tone = s.conclusion()
	if passed := s.Passed(); passed != nil {
		p.Tiles, p.Warnings = s.tiles(passed), passed.Summary.Warnings
	}
	// A limit that grows with the input is no level line.
	ttftLimit, target := s.Targets.SLO.TTFTS, 100*s.Targets.Attainment
	if s.Targets.SLO.PrefillRate > 0 {
		ttftLimit = 0
	}
	p.Sections = []section{
		{"Each trial", []panel{
			s.plot("SLO attainment", axis{Label: "requests (%)", Max: 100}, target,
				s.points("attainment", 0, 100, func(w *metrics.Summary) *float64 { return w.SLOAttainment })),
			s.plot("Throughput", axis{Label: "output tokens/s"}, 0,
				s.points("all", 0, 1, func(w *metrics.Summary) *float64 { return w.OutputTokensPerS }),
				s.points("goodput", 2, 1, func(w *metrics.Summary) *float64 { return w.GoodputTokensPerS })),
			s.latencyPanel("TTFT", ttftLimit, func(w *metrics.Summary) *metrics.Stats { return &w.TTFT }),
			s.latencyPanel("TPOT", s.Targets.SLO.TPOTS, func(w *metrics.Summary) *metrics.Stats { return &w.TPOT }),
		}},
		{"Trials, in the order of running", []panel{{Wide: true, Table: s.table()}}},
	}
	return p.write(w)
}

func (s searchView) tiles(t *capacity.Trial) (tiles []tile) {
	if s.Estimate != nil && s.Complete {
		tiles = append(tiles, tile{"Plan on", s.Vary.Number(*s.Estimate), s.Vary.Unit() + "; 90%: " + s.interval()})
	}
	w, trial := &t.Summary.Windows.Steady, "in "+t.Folder
	return append(tiles,
		tile{"Live sessions", number(t.LiveSessions), number(w.RequestsPerS) + " requests/s " + trial},
		tile{"Output tokens/s", number(w.OutputTokensPerS), number(w.InputTokensPerS) + " input " + trial},
		tile{"TTFT p90", seconds(w.TTFT.P90), "p50 " + seconds(w.TTFT.P50) + " " + trial},
		tile{"TPOT p90", seconds(w.TPOT.P90), "p50 " + seconds(w.TPOT.P50) + " " + trial},
	)
}

// points leaves out the trials without a verdict, whose figures are this machine's.
func (s searchView) points(name string, colour int, scale float64, figure func(*metrics.Summary) *float64) series {
	points, x := series{Name: name, Colour: colour, Style: dots}, 0.0
	for _, trial := range slices.SortedStableFunc(slices.Values(s.Trials), func(a, b capacity.Trial) int { return cmp.Compare(a.Value, b.Value) }) {
		if trial.Verdict == capacity.None {
			continue
		}
		if value := figure(&trial.Summary.Windows.Steady); value != nil {
			x = past(x, trial.Value)
			points.add(x, max(scale**value, 1e-3)) // a logarithmic axis has no 0
		}
	}
	return points
}

func (s searchView) latencyPanel(name string, limit float64, stats func(*metrics.Summary) *metrics.Stats) panel {
	return s.plot(name, axis{Label: name + " (ms)", Log: true}, 1000*limit,
		s.points("p50", 0, 1000, func(w *metrics.Summary) *float64 { return stats(w).P50 }),
		s.points("p90", 1, 1000, func(w *metrics.Summary) *float64 { return stats(w).P90 }),
		s.points("p99", 3, 1000, func(w *metrics.Summary) *float64 { return stats(w).P99 }))
}

// plot draws the trials against the varied setting, with the interval, and a target unless that is 0.
func (s searchView) plot(title string, y axis, target float64, lines ...series) panel {
	if values := lines[0].X; target > 0 && len(values) > 0 {
		lines = append(lines, series{Name: "target", Style: dashed, Colour: red, X: floats{0, values[len(values)-1]}, Y: floats{target, target}})
	}
	c := chart{X: axis{Label: s.Vary.Unit()}, Y: y, Series: lines}
	if s.Estimate != nil {
		c.Bands = []band{{"90% interval", *s.Low, *s.High}}
	}
	return plot(title, "No trial has this figure.", c)
}

func (s searchView) table() *table {
	t := &table{
		Head:  []string{"Trial", s.Vary.Unit(), "verdict", "attainment", "TTFT p90", "TPOT p90", "output tokens/s", "live sessions", "reason"},
		Words: map[int]bool{2: true, 8: true},
	}
	for _, trial := range s.Trials {
		summary := cmp.Or(trial.Summary, &summary.Summary{})
		w := &summary.Windows.Steady
		t.add(filepath.Base(trial.Folder), s.Vary.Number(trial.Value), string(trial.Verdict), percent(w.SLOAttainment),
			seconds(w.TTFT.P90), seconds(w.TPOT.P90), number(w.OutputTokensPerS), number(summary.MeanLiveSessions), trial.Reason)
		t.mark(2, map[capacity.Verdict]string{capacity.Pass: good, capacity.Fail: bad}[trial.Verdict], "")
		if trial.Summary != nil {
			t.mark(0, "", reportLink(trial.Folder))
		}
	}
	return t
}

// reportLink returns the URL of a run's page, given its folder as seen from the linking page.
func reportLink(dir string) string {
	return (&url.URL{Path: filepath.ToSlash(filepath.Join(dir, folder.ReportFile))}).String()
}
