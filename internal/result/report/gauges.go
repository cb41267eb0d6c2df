package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/stats"
)

// maxLines bounds the workers in one chart.
const maxLines = 16

const meansAndPeaks = "A step is the mean of the readings in its time, and the thin mark above it their peak."

// A gauge is a figure that was read again and again.
type gauge struct {
	name     string
	colour   int
	readings []reading
}

type reading struct{ at, value float64 }

// add keeps a reading if it has a value and is of the run's time. They come in order.
func (g *gauge) add(at, value, end float64) {
	// The closing reading is of a run that has stopped.
	if !math.IsNaN(value) && at >= 0 && at < end-1e-3 {
		g.readings = append(g.readings, reading{at, value})
	}
}

// gaugeChart returns a chart without series, with the levels that suit some gauges, and their grids.
func (t *timeline) gaugeChart(y axis, gauges []gauge) (chart, []grid) {
	intervals := []float64{0}
	for _, g := range gauges {
		for i := 1; i < len(g.readings); i++ {
			intervals = append(intervals, g.readings[i].at-g.readings[i-1].at)
		}
	}
	interval := 0.98 * stats.Percentile(intervals, 0.9)
	// A bucket that falls between two readings looks like a gap. Such levels are only
	// for the closest zooms, and below a second not worth their room.
	wideEnough := func(least float64) int {
		return 1 + len(slices.DeleteFunc(slices.Clone(t.grids[1:]), func(g grid) bool { return g.Width < least }))
	}
	dense := wideEnough(interval)
	grids := slices.Concat(gridsFrom(t.grids[:dense], usualBuckets), t.grids[dense:wideEnough(min(interval, 1))])
	c := t.chart(y, grids)
	for i := range c.Levels[1:] {
		c.Levels[i+1].Sparse = c.Levels[i+1].Width < interval
	}
	return c, grids
}

// line has the mean and the peak of the readings in each bucket.
func (g *gauge) line(grids []grid) series {
	s := series{Name: g.name, Colour: g.colour}
	for _, level := range grids {
		var values bucketValues
		for _, readings := range intoBuckets(level, g.readings, func(r reading) float64 { return r.at }) {
			sum, peak := 0.0, math.NaN()
			for i, r := range readings {
				if sum += r.value; i == 0 || r.value > peak {
					peak = r.value
				}
			}
			values.Y, values.Peak = append(values.Y, roundForPage(sum/float64(len(readings)))), append(values.Peak, roundForPage(peak))
		}
		s.Levels = append(s.Levels, values)
	}
	return s
}

func (t *timeline) gaugeLines(y axis, gauges ...gauge) chart {
	c, grids := t.gaugeChart(y, gauges)
	for _, g := range gauges {
		c.Series = append(c.Series, g.line(grids))
	}
	return c
}

func (t *timeline) loadPanel() panel {
	live, inFlight := gauge{name: "live sessions"}, gauge{name: "requests in flight", colour: 1}
	for _, sample := range t.run.Facts.Samples {
		live.add(t.run.Since(sample.Unix), float64(sample.LiveSessions), t.end)
		inFlight.add(t.run.Since(sample.Unix), float64(sample.InFlight), t.end)
	}
	return plot("Load", "The run has no samples.jsonl, which counts sessions and requests each second.", t.gaugeLines(axis{Label: "count"}, live, inFlight)).withNote(meansAndPeaks)
}

func (t *timeline) workerGauges(workers []*analysis.Gauges, value func(analysis.Reading) float32) (gauges []gauge) {
	for _, worker := range workers {
		g := gauge{name: joinKnown(" ", worker.Role, workerName(worker.Name)), colour: t.colour(worker.Name)}
		for _, r := range worker.Readings {
			g.add(r.At, float64(value(r)), t.end)
		}
		gauges = append(gauges, g)
	}
	return gauges
}

// busiest returns the gauges that have a value, from KV snapshots if those have
// it and else from scrapes. Of many, it keeps those with the highest sum, and says so.
func (t *timeline) busiest(value func(analysis.Reading) float32) (gauges []*analysis.Gauges, note string) {
	sums := make(map[*analysis.Gauges]float64)
	for _, g := range t.run.Gauges {
		for _, reading := range g.Readings {
			if v := float64(value(reading)); !math.IsNaN(v) {
				sums[g] += v
			}
		}
		if _, hasValue := sums[g]; hasValue {
			gauges = append(gauges, g)
		}
	}
	if scraped := func(g *analysis.Gauges) bool { return g.Scraped }; stats.Count(gauges, scraped) < len(gauges) {
		gauges = slices.DeleteFunc(gauges, scraped)
	}
	if len(gauges) <= maxLines {
		return gauges, ""
	}
	slices.SortStableFunc(gauges, func(a, b *analysis.Gauges) int { return cmp.Compare(sums[b], sums[a]) })
	return gauges[:maxLines], fmt.Sprintf("The busiest %d of %d workers.", maxLines, len(gauges))
}

func (t *timeline) gaugesPanel(title, missing string, y axis, value func(analysis.Reading) float32) panel {
	workers, note := t.busiest(value)
	return plot(title, missing, t.gaugeLines(y, t.workerGauges(workers, value)...)).withNote(joinKnown(" ", meansAndPeaks, note))
}

const noPools = "Run with --scrape, or report with KV snapshots in --engine-logs."

func held(r analysis.Reading) float32 { return 100 * r.Held }

func (t *timeline) poolPanel() panel {
	return t.gaugesPanel("KV pool held by running requests", noPools, axis{Label: "blocks (%)", Max: 100}, held)
}

func (t *timeline) queuePanel() panel {
	return t.gaugesPanel("Requests waiting", "Run with --scrape.", axis{Label: "requests"}, func(r analysis.Reading) float32 { return r.Waiting })
}

// poolUsePanel stacks one worker's pool by what holds it.
func (t *timeline) poolUsePanel() panel {
	p := panel{Title: "One worker's KV pool", Missing: noPools}
	workers, note := t.busiest(held)
	if workers == nil {
		return p
	}
	running, cached := t.workerGauges(workers, held), t.workerGauges(workers, func(r analysis.Reading) float32 { return 100 * r.Cached })
	c, grids := t.gaugeChart(axis{Label: "blocks (%)", Max: 100}, running)
	layer := func(g gauge, name string, colour int) series {
		return series{Name: name, Colour: colour, Style: stacked, Levels: g.line(grids).Levels}
	}
	for i, worker := range workers {
		layers := []series{layer(running[i], "running requests", 0)}
		// Without levels, a layer is the rest of the pool.
		free := series{Name: "free or cached", Colour: grey, Style: stacked}
		if !worker.Scraped {
			free.Name = "free"
			layers = append(layers, layer(cached[i], "cached blocks", 2))
			// A peak has no place on top of a mean.
			for level := range grids {
				layers[1].Levels[level].Peak = nil
			}
		}
		c.Choices = append(c.Choices, choice{running[i].name, workerName(worker.Name), append(layers, free)})
	}
	if workers[0].Scraped {
		note = joinKnown(" ", note, "KV snapshots ("+logsFlag(t.run)+") would tell cached blocks from free ones.")
	}
	p.Chart, p.Note = &c, joinKnown(" ", meansAndPeaks, note)
	return p
}
