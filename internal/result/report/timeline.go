package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
)

// A timeline draws figures against the time of one run, in seconds from its start.
type timeline struct {
	run *analysis.Run
	end float64
	// date is that of the start of real traffic, and otherwise zero.
	date  time.Time
	bands []band
	grids []grid
	// colours keeps each worker's the same in every chart.
	colours map[string]int
}

// endOf returns a run's length, to the millisecond. A damaged folder may state any.
func endOf(run *analysis.Run) float64 {
	return min(max(math.Round(1000*run.Since(run.Facts.RunEndUnix)), 1), 1e15) / 1000
}

func newTimeline(run *analysis.Run, a *analysis.Analysis) *timeline {
	s := run.Facts
	t := &timeline{run: run, end: endOf(run), colours: make(map[string]int)}
	t.grids = newGrids(t.end, findGaps(run, a.Outages))
	from := run.Since(s.WarmupEndUnix)
	t.bands = []band{{Name: "warmup", To: from}, {Name: "drain", From: run.Since(s.SteadyEndUnix), To: t.end}}
	if run.IsRealTraffic() {
		t.bands = nil
	}
	if date, dated := run.Date(0); dated {
		t.date = date
	}
	if hour := s.WorstHour; hour != nil {
		t.bands = append(t.bands, band{Name: "worst hour", From: from + hour.FromS, To: from + hour.FromS + hour.LengthS})
	}
	for i, stage := range run.Stages {
		to := from + stage.DurationS
		t.bands, from = append(t.bands, band{Name: fmt.Sprintf("#%d: %.4g/s", i+1, stage.Rate), From: from, To: to, Outlined: true}), to
	}
	for _, o := range a.Outages {
		t.bands = append(t.bands, band{Name: "outage", From: o.FromS, To: o.FromS + o.LengthS})
	}
	t.bands = append(t.bands, eventBands(a.Events, t.end)...)
	// Colours go in the order of the workers' table.
	for _, worker := range slices.Concat(a.Workers, a.DecodeWorkers) {
		t.colour(worker.Name)
	}
	return t
}

func (t *timeline) colour(worker string) int {
	name := analysis.ShortName(worker)
	if _, ok := t.colours[name]; !ok {
		t.colours[name] = len(t.colours)
	}
	return t.colours[name]
}

// workerName returns a worker's name as every part of the page has it.
func workerName(name string) string { return clip(plain(analysis.ShortName(name)), 60) }

// timeChart returns a chart over so many seconds, with a level for each grid.
func timeChart(end float64, y axis, grids []grid, lines ...series) chart {
	c := chart{X: axis{Label: "time (m:ss)", Clock: true, Max: end}, Y: y, Series: lines}
	if end >= 3600 {
		c.X.Label = "time (h:mm:ss)"
	}
	for _, g := range grids {
		c.Levels = append(c.Levels, level{grid: g})
	}
	return c
}

func (t *timeline) chart(y axis, grids []grid, lines ...series) chart {
	c := timeChart(t.end, y, grids, lines...)
	c.Bands, c.Timed = t.bands, true
	if !t.date.IsZero() {
		c.X.Label, c.X.Origin = "time (UTC)", t.run.Facts.RunStartUnix
	}
	return c
}

// roundForPage rounds to four digits or to a whole number, which keeps the page small.
func roundForPage(x float64) float64 {
	if x == 0 {
		return 0
	}
	scale := max(1, math.Pow(10, 3-math.Floor(math.Log10(math.Abs(x)))))
	return math.Round(x*scale) / scale
}

// requestGrids leaves out the grids that are too coarse for so many requests.
func requestGrids(grids []grid, requests int) []grid {
	return gridsFrom(grids, min(max(requests/requestsPerBucket, fewestBuckets), usualBuckets))
}

func dispatch(r *analysis.Request) float64 { return r.Dispatch }

// A bucketFigure is a figure of the requests that were sent within so many seconds.
type bucketFigure func(requests []*analysis.Request, seconds float64) float64

func requestLine(name string, colour int, grids []grid, requests []*analysis.Request, figure bucketFigure) series {
	s := series{Name: name, Colour: colour, Levels: make([]bucketValues, len(grids))}
	for level, g := range grids {
		for i, bucket := range intoBuckets(g, requests, dispatch) {
			s.Levels[level].Y = append(s.Levels[level].Y, roundForPage(figure(bucket, g.Edges[i+1]-g.Edges[i])))
		}
	}
	return s
}

func (t *timeline) line(name string, colour int, figure bucketFigure) series {
	return requestLine(name, colour, requestGrids(t.grids, len(t.run.Requests)), t.run.Requests, figure)
}

func isSuccess(r *analysis.Request) bool { return r.OK }
func isSent(*analysis.Request) bool      { return true }

// requestChart returns a chart of lines, with the count of the requests that each bucket's values rest on.
func (t *timeline) requestChart(y axis, counted string, counts func(*analysis.Request) bool, lines ...series) chart {
	c := t.chart(y, requestGrids(t.grids, len(t.run.Requests)), lines...)
	c.Counted = counted
	for i := range c.Levels {
		for _, bucket := range intoBuckets(c.Levels[i].grid, t.run.Requests, dispatch) {
			c.Levels[i].Counts = append(c.Levels[i].Counts, stats.Count(bucket, counts))
		}
	}
	return c
}

// percentileMs returns a percentile, in ms, of a figure of the successes of any window.
func percentileMs(figure func(*analysis.Request) float64, p float64) bucketFigure {
	return func(requests []*analysis.Request, _ float64) float64 {
		var values []float64
		for _, r := range requests {
			if r.OK && !math.IsNaN(figure(r)) {
				values = append(values, figure(r))
			}
		}
		if len(values) == 0 {
			return math.NaN()
		}
		return 1000 * stats.Percentile(values, p)
	}
}

func (t *timeline) latencyPanel(name string, figure func(*analysis.Request) float64, limit float64) panel {
	return plot(name+" by time of dispatch", "No request that succeeded has a "+name+".", t.requestChart(
		axis{Label: name + " (ms)", Limit: 1000 * limit}, "succeeded", isSuccess,
		t.line("worst", grey, percentileMs(figure, 1)), t.line("p90", 1, percentileMs(figure, 0.9)), t.line("p50", 0, percentileMs(figure, 0.5))))
}

func (t *timeline) ratePanel() panel {
	rate := func(name string, colour int, counts func(*analysis.Request) bool) series {
		return t.line(name, colour, func(requests []*analysis.Request, seconds float64) float64 {
			return float64(stats.Count(requests, counts)) / seconds
		})
	}
	failed := func(r *analysis.Request) bool { return r.Failed }
	lines := []series{rate("sent", 0, isSent)}
	if slices.ContainsFunc(t.run.Requests, failed) {
		lines = append(lines, rate("failed", red, failed))
	}
	if retry := func(r *analysis.Request) bool { return r.IsRetry }; slices.ContainsFunc(t.run.Requests, retry) {
		lines = append(lines, rate("retries", 1, retry))
	}
	if cancelled := func(r *analysis.Request) bool { return !r.OK && !r.Failed }; slices.ContainsFunc(t.run.Requests, cancelled) {
		lines = append(lines, rate(cmp.Or(when(t.run.IsRealTraffic(), "left by the client"), "cut by the run's end"), grey, cancelled))
	}
	if t.run.Facts.Windows.Steady.SLOAttainment != nil {
		lines = append(lines, rate("met the SLO", 2, func(r *analysis.Request) bool { return r.MetSLO }))
	}
	return plot("Requests by time of dispatch", "", t.requestChart(axis{Label: "requests/s"}, "sent", isSent, lines...))
}

func (t *timeline) hitsPanel(a *analysis.Analysis) panel {
	ratio := func(counts func(*analysis.Request) bool, tokens func(*analysis.Request) int32) bucketFigure {
		return func(requests []*analysis.Request, _ float64) float64 {
			var part, whole float64
			for _, r := range requests {
				if counts(r) {
					part, whole = part+float64(tokens(r)), whole+float64(r.Input)
				}
			}
			return 100 * part / whole
		}
	}
	expected := t.line("expected", grey, ratio(isSuccess, func(r *analysis.Request) int32 { return r.Expected }))
	expected.Style = dashed
	actual := t.line("actual", 2, ratio(a.HitKnown, func(r *analysis.Request) int32 { return r.Cached }))
	p := plot("Expected and actual hits", "No request succeeded.", t.requestChart(axis{Label: "prompt tokens (%)", Max: 100}, "succeeded", isSuccess, expected, actual))
	if a.Reuse == nil && !t.run.IsRealTraffic() {
		return p.withNote(noHits)
	}
	return p
}

// clockTime spells a time of the run as its charts do, with so many decimals.
func (t *timeline) clockTime(seconds float64, decimals int) string {
	if !t.date.IsZero() {
		return t.date.Add(folder.Duration(seconds)).Format("2 Jan 15:04:05" + when(decimals > 0, "."+strings.Repeat("0", decimals)))
	}
	scale := math.Pow10(decimals)
	seconds = math.Round(max(0, seconds)*scale) / scale
	minutes := int(seconds / 60)
	rest := fmt.Sprintf("%0*.*f", 2+decimals+min(decimals, 1), decimals, seconds-60*float64(minutes))
	if t.end >= 3600 {
		return fmt.Sprintf("%d:%02d:%s", minutes/60, minutes%60, rest)
	}
	return fmt.Sprintf("%d:%s", minutes, rest)
}

// decimalsFor returns the decimals that tell apart times so many seconds from each other.
func decimalsFor(step float64) int { return int(min(max(math.Ceil(-math.Log10(step/5)), 0), 3)) }
