package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/stats"
)

const (
	// Whatever a run's length, a chart has at most so many points and lines.
	maxPoints = 300
	maxLines  = 16
	// A percentile over time takes about so many requests a point.
	requestsPerPoint = 50
)

// A timeline draws figures against the time of one run.
type timeline struct {
	run *analysis.Run
	end float64
	// unit is the seconds in one unit of the axis.
	unit  float64
	axis  axis
	bands []band
	// buckets are the requests by dispatch, in spans of width seconds.
	buckets [][]*analysis.Request
	width   float64
}

func newTimeline(run *analysis.Run) *timeline {
	s := run.Summary
	t := &timeline{run: run, end: max(run.Since(s.RunEndUnix), 1e-3), unit: 1, axis: axis{Label: "time (s)"}}
	if t.end > 300 {
		t.unit, t.axis.Label = 60, "time (min)"
	}
	t.bands = []band{{"warmup", 0, run.Since(s.WarmupEndUnix) / t.unit}, {"drain", run.Since(s.SteadyEndUnix) / t.unit, t.end / t.unit}}
	t.buckets = make([][]*analysis.Request, min(max(len(run.Requests)/requestsPerPoint, 10), maxPoints/2))
	t.width = t.end / float64(len(t.buckets))
	for _, r := range run.Requests {
		bucket := bucketOf(r.Dispatch, t.width, len(t.buckets))
		t.buckets[bucket] = append(t.buckets[bucket], r)
	}
	return t
}

func bucketOf(at, width float64, count int) int { return int(min(max(at/width, 0), float64(count-1))) }

func (t *timeline) plot(title, missing string, y axis, lines ...series) panel {
	x := t.axis
	x.Max = t.end / t.unit
	return plot(title, missing, chart{X: x, Y: y, Series: lines, Bands: t.bands})
}

// line plots a figure of each bucket's requests.
func (t *timeline) line(name string, colour int, figure func([]*analysis.Request) float64) series {
	s := series{Name: name, Colour: colour}
	for i, requests := range t.buckets {
		s.add((float64(i)+0.5)*t.width/t.unit, figure(requests))
	}
	return s
}

// gauge plots the mean of the readings in each span of time. They are in order.
func (t *timeline) gauge(name string, colour, count int, reading func(i int) (at, value float64)) series {
	s, width := series{Name: name, Colour: colour}, t.end/maxPoints
	var times, values, readings [maxPoints]float64
	for i := range count {
		if at, value := reading(i); !math.IsNaN(value) && at >= 0 && at <= t.end+1 {
			bucket := bucketOf(at, width, maxPoints)
			times[bucket], values[bucket], readings[bucket] = times[bucket]+at, values[bucket]+value, readings[bucket]+1
		}
	}
	for bucket, n := range readings {
		if n > 0 {
			s.add(times[bucket]/n/t.unit, values[bucket]/n)
		}
	}
	return s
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
		slices.Sort(values)
		if len(values) == 0 {
			return math.NaN()
		}
		return 1000 * stats.Quantile(values, p)
	}
}

func (t *timeline) latencyPanel(name string, figure func(*analysis.Request) float64) panel {
	return t.plot(name+" by time of dispatch", "No request that succeeded has a "+name+".", axis{Label: name + " (ms)"},
		t.line("p50", 0, milliseconds(figure, 0.5)), t.line("p90", 1, milliseconds(figure, 0.9)))
}

func (t *timeline) loadPanel() panel {
	samples := t.run.Samples
	at := func(i int) float64 { return t.run.Since(samples[i].Unix) }
	return t.plot("Load", "The run has no samples.jsonl, which counts sessions and requests each second.", axis{Label: "count"},
		t.gauge("live sessions", 0, len(samples), func(i int) (float64, float64) { return at(i), float64(samples[i].LiveSessions) }),
		t.gauge("requests in flight", 1, len(samples), func(i int) (float64, float64) { return at(i), float64(samples[i].InFlight) }))
}

func (t *timeline) ratePanel() panel {
	rate := func(counts func(*analysis.Request) bool) func([]*analysis.Request) float64 {
		return func(requests []*analysis.Request) (perSecond float64) {
			for _, r := range requests {
				if counts(r) {
					perSecond += 1 / t.width
				}
			}
			return perSecond
		}
	}
	failed := func(r *analysis.Request) bool { return r.Failed }
	lines := []series{t.line("sent", 0, rate(func(*analysis.Request) bool { return true }))}
	if slices.ContainsFunc(t.run.Requests, failed) {
		lines = append(lines, t.line("failed", red, rate(failed)))
	}
	if t.run.Summary.Windows.Steady.SLOAttainment != nil {
		lines = append(lines, t.line("met the SLO", 2, rate(func(r *analysis.Request) bool { return r.MetSLO })))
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

// gaugesPanel plots a reading of each worker: from KV snapshots if they have
// it, and else from scrapes. Of many workers, it keeps those with the highest mean.
func (t *timeline) gaugesPanel(title, missing string, y axis, value func(analysis.Reading) float32) panel {
	var p panel
	for _, scraped := range []bool{false, true} {
		var lines []series
		for _, g := range t.run.Gauges {
			if g.Scraped == scraped {
				lines = append(lines, t.gauge(strings.TrimSpace(g.Role+" "+analysis.ShortName(g.Name)), len(lines), len(g.Readings), func(i int) (float64, float64) {
					return g.Readings[i].At, float64(value(g.Readings[i]))
				}))
			}
		}
		note := ""
		if len(lines) > maxLines {
			slices.SortStableFunc(lines, func(a, b series) int { return cmp.Compare(b.Y.sum(), a.Y.sum()) })
			lines, note = lines[:maxLines], fmt.Sprintf("The highest %d of %d workers.", maxLines, len(lines))
		}
		p = t.plot(title, missing, y, lines...).noted(note)
		if p.Chart != nil {
			break
		}
	}
	return p
}

func (f floats) sum() (total float64) {
	for _, x := range f {
		total += x
	}
	return total
}

func (t *timeline) poolPanel() panel {
	return t.gaugesPanel("KV pool held by running requests", "Run with --scrape, or report with KV snapshots in --engine-logs.",
		axis{Label: "blocks (%)", Max: 100}, func(r analysis.Reading) float32 { return 100 * r.Held })
}

func (t *timeline) cachedPanel() panel {
	return t.gaugesPanel("KV pool held or keeping a prefix", "Report with KV snapshots in --engine-logs.",
		axis{Label: "blocks (%)", Max: 100}, func(r analysis.Reading) float32 { return 100 * (r.Held + r.Cached) })
}

func (t *timeline) queuePanel() panel {
	return t.gaugesPanel("Requests waiting", "Run with --scrape.", axis{Label: "requests"}, func(r analysis.Reading) float32 { return r.Waiting })
}
