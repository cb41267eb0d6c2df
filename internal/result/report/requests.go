package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/units"
)

// distribution plots the share of steady successes within each time, in ms. Every point is one of them.
func distribution(name string, colour int, requests []*analysis.Request, figure func(*analysis.Request) float64) series {
	s, values := series{Name: name, Colour: colour}, analysis.Values(requests, figure)
	slices.Sort(values)
	for i, x, within := 0, 0.0, 0; i <= 1000 && within < len(values); i++ {
		// Steps of 0.5%, and of 0.1% in the tail.
		if rank := max(1, (i*len(values)+999)/1000); rank > within && (i%5 == 0 || i > 950) {
			value := values[rank-1]
			within, _ = slices.BinarySearch(values, math.Nextafter(value, math.Inf(1)))
			x = justAfter(x, max(1000*value, 1e-3)) // a logarithmic axis has no 0
			s.add(x, 100*float64(within)/float64(len(values)))
		}
	}
	return s
}

func distributionChart(name string, limit float64, lines ...series) chart {
	return chart{X: axis{Label: name + " (ms)", Log: true, Limit: 1000 * limit}, Y: axis{Label: "requests within (%)", Max: 100}, Series: lines}
}

func (r runView) distributionPanel(name string, figure func(*analysis.Request) float64, limit float64) panel {
	c := distributionChart(name, limit, distribution("steady successes", 0, r.Run.Requests, figure))
	return plot(name+" distribution", "No success of the steady window has a "+name+".", c)
}

// evenlySpaced returns at most count of the values, evenly spaced.
func evenlySpaced[T any](values []T, count int) []T {
	if len(values) <= count {
		return values
	}
	picked := make([]T, count)
	for i := range picked {
		picked[i] = values[i*len(values)/count]
	}
	return picked
}

func (r runView) scatterPanel() panel {
	const maxDots = 3000
	var requests []*analysis.Request
	for _, request := range r.Run.Requests {
		if request.Steady && r.Analysis.HitKnown(request) && !math.IsNaN(request.TTFT) {
			requests = append(requests, request)
		}
	}
	shown := evenlySpaced(requests, maxDots)
	slices.SortStableFunc(shown, func(a, b *analysis.Request) int { return cmp.Compare(a.Uncached(), b.Uncached()) })
	usual, slow, x := series{Name: "requests", Style: dots}, series{Name: "slow requests", Style: dots, Colour: 1}, 0.0
	for _, request := range shown {
		x = justAfter(x, max(1, float64(request.Uncached())))
		if y := max(1000*request.TTFT, 1e-3); request.Cause == 0 {
			usual.add(x, y)
		} else {
			slow.add(x, y)
		}
	}
	note := "The lower edge is the time to prefill; the height above it is waiting."
	if len(shown) < len(requests) {
		note += fmt.Sprintf(" A sample of %s.", units.Counted(len(shown), "request"))
	}
	return plot("TTFT against uncached tokens", noHits, chart{
		X: axis{Label: "uncached prompt tokens", Log: true}, Y: axis{Label: "TTFT (ms)", Log: true}, Series: []series{usual, slow},
	}).withNote(note)
}
