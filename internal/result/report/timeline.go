package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/stats"
)

const (
	// Whatever a run's length, a line has at most so many points before a zoom,
	// and at its finest.
	maxPoints, finestPoints = 150, 2400
	// Before a zoom, a percentile over time takes about so many requests a point.
	requestsPerPoint = 30
)

// A timeline draws figures against the time of one run.
type timeline struct {
	run *analysis.Run
	end float64
	// unit is the seconds in one unit of the axis.
	unit  float64
	axis  axis
	bands []band
	// levels holds the requests by dispatch, in buckets of equal time. Each
	// level has four times the buckets of the one before.
	levels [][][]*analysis.Request
	// colours keeps each worker's the same in every chart.
	colours map[string]int
}

func newTimeline(run *analysis.Run) *timeline {
	s := run.Summary
	t := &timeline{run: run, end: max(run.Since(s.RunEndUnix), 1e-3), unit: 1, colours: make(map[string]int)}
	t.axis.Label = "time (s)"
	if t.end > 300 {
		t.unit, t.axis.Label = 60, "time (min)"
	}
	t.axis.Max = t.end / t.unit
	from := run.Since(s.WarmupEndUnix) / t.unit
	t.bands = []band{{Name: "warmup", To: from}, {Name: "drain", From: run.Since(s.SteadyEndUnix) / t.unit, To: t.axis.Max}}
	for _, stage := range run.Settings.Stages {
		to := from + stage.DurationS/t.unit
		t.bands, from = append(t.bands, band{Name: fmt.Sprintf("%.4g/s", stage.Rate), From: from, To: to, Outlined: true}), to
	}
	for count := min(max(len(run.Requests)/requestsPerPoint, 18), maxPoints); count <= finestPoints; count *= 4 {
		t.levels = append(t.levels, t.buckets(count))
	}
	return t
}

// annotate shades the longest outages, and gives out colours in the order of the workers' table.
func (t *timeline) annotate(a *analysis.Analysis) {
	for _, o := range a.Outages[:min(5, len(a.Outages))] {
		t.bands = append(t.bands, band{Name: "outage", From: o.FromS / t.unit, To: (o.FromS + o.LengthS) / t.unit})
	}
	for _, worker := range slices.Concat(a.Workers, a.DecodeWorkers) {
		t.colour(worker.Name)
	}
}

func (t *timeline) buckets(count int) [][]*analysis.Request {
	buckets, rest := make([][]*analysis.Request, count), t.run.Requests
	for i := range buckets {
		size := 0
		for size < len(rest) && t.bucketOf(rest[size].Dispatch, count) <= i {
			size++
		}
		buckets[i], rest = rest[:size], rest[size:]
	}
	return buckets
}

func (t *timeline) bucketOf(at float64, count int) int {
	return int(min(max(at/t.end*float64(count), 0), float64(count-1)))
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

func (t *timeline) chart(y axis, lines ...series) chart {
	return chart{X: t.axis, Y: y, Series: lines, Bands: t.bands, Timed: true}
}

func (t *timeline) plot(title, missing string, y axis, lines ...series) panel {
	return plot(title, missing, t.chart(y, lines...))
}

// short rounds to four digits, which keeps the page small.
func short(x float64) float64 {
	if x == 0 {
		return 0
	}
	scale := math.Pow(10, 3-math.Floor(math.Log10(math.Abs(x))))
	return math.Round(x*scale) / scale
}

// leveled returns a series of the coarsest points, with the others for zooming.
func leveled(name string, colour int, levels []points) series {
	return series{Name: name, Colour: colour, X: levels[0].X, Y: levels[0].Y, Finer: levels[1:]}
}

// line plots a figure of each bucket's requests.
func (t *timeline) line(name string, colour int, figure func([]*analysis.Request) float64) series {
	return t.lineByWidth(name, colour, func(requests []*analysis.Request, _ float64) float64 { return figure(requests) })
}

// lineByWidth also tells the figure how many seconds a bucket spans.
func (t *timeline) lineByWidth(name string, colour int, figure func(requests []*analysis.Request, seconds float64) float64) series {
	levels := make([]points, len(t.levels))
	for level, buckets := range t.levels {
		p, width := &levels[level], t.end/float64(len(buckets))
		for i, requests := range buckets {
			// A gap in the whole run is news; between single requests it is not.
			if y := figure(requests, width); level == 0 || !math.IsNaN(y) {
				p.X, p.Y = append(p.X, (float64(i)+0.5)*width/t.unit), append(p.Y, short(y))
			}
		}
	}
	return leveled(name, colour, levels)
}

// milliseconds returns a percentile, in ms, of a figure of the successes of any window.
func milliseconds(figure func(*analysis.Request) float64, p float64) func([]*analysis.Request) float64 {
	return func(requests []*analysis.Request) float64 {
		var values []float64
		for _, r := range requests {
			if r.OK && !math.IsNaN(figure(r)) {
				values = append(values, figure(r))
			}
		}
		if len(values) == 0 {
			return math.NaN()
		}
		slices.Sort(values)
		return 1000 * stats.Quantile(values, p)
	}
}

func (t *timeline) latencyPanel(name string, figure func(*analysis.Request) float64, limit float64) panel {
	return t.plot(name+" by time of dispatch", "No request that succeeded has a "+name+".", axis{Label: name + " (ms)", Limit: 1000 * limit},
		t.line("worst", grey, milliseconds(figure, 1)), t.line("p90", 1, milliseconds(figure, 0.9)), t.line("p50", 0, milliseconds(figure, 0.5)))
}

func (t *timeline) loadPanel() panel {
	samples := t.run.Samples
	at := func(i int) float64 { return t.run.Since(samples[i].Unix) }
	return t.plot("Load", "The run has no samples.jsonl, which counts sessions and requests each second.", axis{Label: "count"},
		t.gauge("live sessions", 0, len(samples), func(i int) (float64, float64) { return at(i), float64(samples[i].LiveSessions) }),
		t.gauge("requests in flight", 1, len(samples), func(i int) (float64, float64) { return at(i), float64(samples[i].InFlight) }))
}

func (t *timeline) ratePanel() panel {
	rate := func(name string, colour int, counts func(*analysis.Request) bool) series {
		s := t.lineByWidth(name, colour, func(requests []*analysis.Request, seconds float64) (perSecond float64) {
			for _, r := range requests {
				if counts(r) {
					perSecond += 1 / seconds
				}
			}
			return perSecond
		})
		// Finer than a few requests a bucket, a rate is only noise.
		s.Finer = slices.DeleteFunc(s.Finer, func(p points) bool { return 4*len(p.X) > len(t.run.Requests) })
		return s
	}
	failed := func(r *analysis.Request) bool { return r.Failed }
	lines := []series{rate("sent", 0, func(*analysis.Request) bool { return true })}
	if slices.ContainsFunc(t.run.Requests, failed) {
		lines = append(lines, rate("failed", red, failed))
	}
	if t.run.Summary.Windows.Steady.SLOAttainment != nil {
		lines = append(lines, rate("met the SLO", 2, func(r *analysis.Request) bool { return r.MetSLO }))
	}
	return t.plot("Requests by time of dispatch", "", axis{Label: "requests/s"}, lines...)
}

func (t *timeline) hitsPanel(a *analysis.Analysis) panel {
	ratio := func(counts func(*analysis.Request) bool, tokens func(*analysis.Request) int32) func([]*analysis.Request) float64 {
		return func(requests []*analysis.Request) float64 {
			var part, whole float64
			for _, r := range requests {
				if counts(r) {
					part, whole = part+float64(tokens(r)), whole+float64(r.Input)
				}
			}
			return 100 * part / whole
		}
	}
	expected := t.line("expected", grey, ratio(func(r *analysis.Request) bool { return r.OK }, func(r *analysis.Request) int32 { return r.Expected }))
	expected.Style = dashed
	actual := t.line("actual", 2, ratio(a.HitKnown, func(r *analysis.Request) int32 { return r.Cached }))
	p := t.plot("Expected and actual hits", "No request succeeded.", axis{Label: "prompt tokens (%)", Max: 100}, expected, actual)
	if a.Reuse == nil {
		return p.noted(noHits)
	}
	return p
}

// moment spells a time of the run.
func (t *timeline) moment(seconds float64) string {
	if t.unit == 1 {
		return fmt.Sprintf("%.2f s", seconds)
	}
	return fmt.Sprintf("%.2f min", seconds/t.unit)
}
