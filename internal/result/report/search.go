package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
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
		Subtitle: fmt.Sprintf("%s · %.4g%% of requests must have %s", units.Counted(len(s.Trials), "trial"), 100*s.Targets.Attainment, cmp.Or(describeSLO(s.Targets.SLO), "succeeded")),
	}
	p.Verdict, p.Tone = s.conclusion()
	if s.Simulated {
		p.Labels = []string{"simulated"}
	}
	if passed := s.Passed(); passed != nil {
		p.Tiles, p.Warnings = trialTiles(passed), passed.Summary.Warnings
	}
	// A limit that grows with the input is no level line.
	ttftLimit := s.Targets.SLO.TTFTS
	if s.Targets.SLO.PrefillRate > 0 {
		ttftLimit = 0
	}
	p.Sections = []section{
		{"Against the rate", []panel{
			s.plot("SLO attainment", axis{Label: "requests (%)", Max: 100}, 100*s.Targets.Attainment,
				s.line("attainment", 0, 100, func(w *metrics.Summary) *float64 { return w.SLOAttainment })),
			s.plot("Throughput", axis{Label: "output tokens/s"}, 0,
				s.line("all", 0, 1, func(w *metrics.Summary) *float64 { return w.OutputTokensPerS }),
				s.line("goodput", 2, 1, func(w *metrics.Summary) *float64 { return w.GoodputTokensPerS })),
			s.latencyPanel("TTFT", ttftLimit, func(w *metrics.Summary) *metrics.Stats { return &w.TTFT }),
			s.latencyPanel("TPOT", s.Targets.SLO.TPOTS, func(w *metrics.Summary) *metrics.Stats { return &w.TPOT }),
		}},
		{"Trials, in the order of running", []panel{{Wide: true, Table: s.table()}}},
	}
	return p.write(w)
}

func (s searchView) conclusion() (text, tone string) {
	switch {
	case s.PassRate != nil && s.FailRate != nil:
		return fmt.Sprintf("The server holds %.4g sessions/s, and does not hold %.4g.", *s.PassRate, *s.FailRate) + s.caveat(), good
	case s.PassRate != nil:
		return fmt.Sprintf("The server holds at least %.4g sessions/s: no trial failed.", *s.PassRate) + s.caveat(), good
	case s.FailRate != nil:
		return fmt.Sprintf("No trial passed, not even at %.4g sessions/s.", *s.FailRate), bad
	}
	return "No trial gave a verdict.", bad
}

// caveat keeps a trial that was lighter than its rate from overstating the capacity.
func (s searchView) caveat() string {
	passed := s.Passed()
	if passed == nil || passed.CarriedRate == nil || *passed.CarriedRate >= 0.95*passed.Rate {
		return ""
	}
	return fmt.Sprintf(" But the passing trial sent only as many requests as %.3g sessions/s bring in the long run:"+
		" plan on that, or search again with a longer --warmup and --duration.", *passed.CarriedRate)
}

func trialTiles(t *capacity.Trial) []tile {
	w := &t.Summary.Windows.Steady
	return []tile{
		{"Sessions/s", fmt.Sprintf("%.4g", t.Rate), "the highest that passed"},
		{"Live sessions", number(t.Summary.MeanLiveSessions), number(w.RequestsPerS) + " requests/s"},
		{"Output tokens/s", number(w.OutputTokensPerS), number(w.InputTokensPerS) + " input tokens/s"},
		{"SLO attainment", percent(w.SLOAttainment), "goodput " + number(w.GoodputTokensPerS) + " tokens/s"},
		{"TTFT p90", seconds(w.TTFT.P90), "p50 " + seconds(w.TTFT.P50)},
		{"TPOT p90", seconds(w.TPOT.P90), "p50 " + seconds(w.TPOT.P50)},
	}
}

func (s searchView) line(name string, colour int, scale float64, figure func(*metrics.Summary) *float64) series {
	line := series{Name: name, Colour: colour, Style: marked}
	for _, trial := range slices.SortedStableFunc(slices.Values(s.Trials), func(a, b capacity.Trial) int { return cmp.Compare(a.Rate, b.Rate) }) {
		if trial.Summary != nil {
			// A logarithmic axis has no 0.
			if value := figure(&trial.Summary.Windows.Steady); value != nil {
				line.add(trial.Rate, max(scale**value, 1e-3))
			}
		}
	}
	return line
}

func (s searchView) latencyPanel(name string, limit float64, stats func(*metrics.Summary) *metrics.Stats) panel {
	return s.plot(name, axis{Label: name + " (ms)", Log: true}, 1000*limit,
		s.line("p50", 0, 1000, func(w *metrics.Summary) *float64 { return stats(w).P50 }),
		s.line("p90", 1, 1000, func(w *metrics.Summary) *float64 { return stats(w).P90 }),
		s.line("p99", 3, 1000, func(w *metrics.Summary) *float64 { return stats(w).P99 }))
}

// plot draws lines against the rate, with the bracket and a target unless that is 0.
func (s searchView) plot(title string, y axis, target float64, lines ...series) panel {
	if rates := lines[0].X; target > 0 && len(rates) > 0 {
		lines = append(lines, series{Name: "target", Style: dashed, Colour: red, X: floats{0, rates[len(rates)-1]}, Y: floats{target, target}})
	}
	c := chart{X: axis{Label: "sessions/s"}, Y: y, Series: lines}
	if s.PassRate != nil && s.FailRate != nil {
		c.Bands = []band{{"bracket", math.Min(*s.PassRate, *s.FailRate), math.Max(*s.PassRate, *s.FailRate)}}
	}
	return plot(title, "No trial has this figure.", c)
}

func (s searchView) table() *table {
	t := &table{
		Head:  []string{"Trial", "sessions/s", "verdict", "attainment", "TTFT p90", "TPOT p90", "output tokens/s", "live sessions", "reason"},
		Words: map[int]bool{2: true, 8: true},
	}
	for _, trial := range s.Trials {
		summary := cmp.Or(trial.Summary, &summary.Summary{})
		w := &summary.Windows.Steady
		t.add(filepath.Base(trial.Folder), fmt.Sprintf("%.4g", trial.Rate), string(trial.Verdict), percent(w.SLOAttainment),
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
