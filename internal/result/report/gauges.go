package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/result/analysis"
)

// maxLines bounds the workers in one chart.
const maxLines = 16

// gauge plots the highest of the readings in each bucket of time. They are in order.
func (t *timeline) gauge(name string, colour, count int, reading func(i int) (at, value float64)) series {
	var levels []points
	// A level is of use while the one before it had to leave readings out.
	for buckets := maxPoints / 2; len(levels) == 0 || buckets <= finestPoints && buckets/4 < count; buckets *= 4 {
		p, last := points{}, -1
		for i := range count {
			at, value := reading(i)
			if math.IsNaN(value) || at < 0 || at > t.end+1 {
				continue
			}
			if bucket := t.bucketOf(at, buckets); bucket > last {
				p.X, p.Y, last = append(p.X, min(math.Round(at*1000)/1000, t.end)/t.unit), append(p.Y, short(value)), bucket
			} else {
				p.Y[len(p.Y)-1] = max(p.Y[len(p.Y)-1], short(value))
			}
		}
		levels = append(levels, p)
	}
	return leveled(name, colour, levels)
}

func (t *timeline) workerLine(g *analysis.Gauges, value func(analysis.Reading) float32) series {
	return t.gauge(joinKnown(" ", g.Role, workerName(g.Name)), t.colour(g.Name), len(g.Readings), func(i int) (float64, float64) {
		return g.Readings[i].At, float64(value(g.Readings[i]))
	})
}

// busiest returns the gauges that have a value, from KV snapshots if those have
// it and else from scrapes. Of many, it keeps those with the highest sum, and says so.
func (t *timeline) busiest(value func(analysis.Reading) float32) (gauges []*analysis.Gauges, note string) {
	sums := make(map[*analysis.Gauges]float64)
	for _, scraped := range []bool{false, true} {
		for _, g := range t.run.Gauges {
			known := false
			for _, reading := range g.Readings {
				if v := float64(value(reading)); g.Scraped == scraped && !math.IsNaN(v) {
					sums[g], known = sums[g]+v, true
				}
			}
			if known {
				gauges = append(gauges, g)
			}
		}
		if gauges != nil {
			break
		}
	}
	if len(gauges) <= maxLines {
		return gauges, ""
	}
	slices.SortStableFunc(gauges, func(a, b *analysis.Gauges) int { return cmp.Compare(sums[b], sums[a]) })
	return gauges[:maxLines], fmt.Sprintf("The busiest %d of %d workers.", maxLines, len(gauges))
}

func (t *timeline) gaugesPanel(title, missing string, y axis, value func(analysis.Reading) float32) panel {
	gauges, note := t.busiest(value)
	var lines []series
	for _, g := range gauges {
		lines = append(lines, t.workerLine(g, value))
	}
	return t.plot(title, missing, y, lines...).noted(note)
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
	gauges, note := t.busiest(held)
	if gauges == nil {
		return p
	}
	c := t.chart(axis{Label: "blocks (%)", Max: 100})
	for _, g := range gauges {
		// Each layer is given by its upper edge.
		layer := func(name string, colour int, top func(analysis.Reading) float32) series {
			s := t.workerLine(g, top)
			s.Name, s.Colour, s.Style = name, colour, stacked
			return s
		}
		layers := []series{layer("running requests", 0, held)}
		free := series{Name: "free or cached", Colour: grey, Style: stacked}
		if !g.Scraped {
			free.Name = "free"
			layers = append(layers, layer("cached blocks", 2, func(r analysis.Reading) float32 { return 100 * (r.Held + r.Cached) }))
		}
		// Without points, a layer reaches the top of the chart.
		c.Choices = append(c.Choices, choice{joinKnown(" ", g.Role, workerName(g.Name)), workerName(g.Name), append(layers, free)})
	}
	if gauges[0].Scraped {
		note = joinKnown(" ", note, "KV snapshots ("+logsFlag(t.run)+") would tell cached blocks from free ones.")
	}
	p.Chart, p.Note = &c, note
	return p
}
