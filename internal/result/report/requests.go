package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// distribution plots the share of steady successes within each time, in ms.
func distribution(name string, colour int, requests []*analysis.Request, figure func(*analysis.Request) float64) series {
	s, values := series{Name: name, Colour: colour}, analysis.Values(requests, figure)
	slices.Sort(values)
	for i, x := 0, 0.0; i <= 1000 && len(values) > 0; i++ {
		// Steps of 0.5%, and of 0.1% in the tail. A logarithmic axis has no 0.
		if p := float64(i) / 1000; i%5 == 0 || i > 950 {
			x = past(x, max(1000*stats.Quantile(values, p), 1e-3))
			s.add(x, 100*p)
		}
	}
	return s
}

func distributionChart(name string, lines ...series) chart {
	return chart{X: axis{Label: name + " (ms)", Log: true}, Y: axis{Label: "requests within (%)", Max: 100}, Series: lines}
}

func (r *Result) distributionPanel(name string, figure func(*analysis.Request) float64) panel {
	return plot(name+" distribution", "No success of the steady window has a "+name+".",
		distributionChart(name, distribution("steady successes", 0, r.run.Requests, figure)))
}

// every returns at most count of the values, evenly spaced.
func every[T any](values []T, count int) []T {
	if len(values) <= count {
		return values
	}
	picked := make([]T, count)
	for i := range picked {
		picked[i] = values[i*len(values)/count]
	}
	return picked
}

func (r *Result) scatterPanel() panel {
	const maxDots = 3000
	var requests []*analysis.Request
	for _, request := range r.run.Requests {
		if request.Steady && r.Analysis.HitKnown(request) && !math.IsNaN(request.TTFT) {
			requests = append(requests, request)
		}
	}
	shown := every(requests, maxDots)
	slices.SortStableFunc(shown, func(a, b *analysis.Request) int { return cmp.Compare(a.Uncached(), b.Uncached()) })
	usual, slow, x := series{Name: "requests", Style: dots}, series{Name: "slow requests", Style: dots, Colour: 1}, 0.0
	for _, request := range shown {
		x = past(x, max(1, float64(request.Uncached())))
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
	}).noted(note)
}

// lanes show sessions as rows of turns, each from its own first dispatch.
type lanes struct {
	Rows  []lane
	Ticks []string
}

type lane struct {
	Name  string
	Turns []laneTurn
}

// A laneTurn's Left and Width are percentages of its lane, and Waiting of itself.
type laneTurn struct {
	Left, Width, Waiting float64
	Class, Tip           string
}

func (r *Result) lanesPanel() panel {
	sessions := r.sampleSessions()
	if len(sessions) == 0 {
		return panel{Wide: true, Missing: "No request was sent in the steady window."}
	}
	var lives []float64
	for _, turns := range sessions {
		lives = append(lives, turns[len(turns)-1].Finish-turns[0].Dispatch)
	}
	// The longest session may run off the edge, rather than squeeze the others.
	slices.Sort(lives)
	span := max(min(slices.Max(lives), 1.5*stats.Quantile(lives, 0.85)), 1e-3)
	view := &lanes{}
	for i := range 5 {
		view.Ticks = append(view.Ticks, summary.Length(span*float64(i)/4))
	}
	for _, turns := range sessions {
		row := lane{Name: clip(plain(r.run.Sessions[turns[0].Session].ID), 24)}
		for _, turn := range turns {
			if turn.Dispatch-turns[0].Dispatch < span {
				row.Turns = append(row.Turns, r.laneTurn(turn, turns[0].Dispatch, span))
			}
		}
		view.Rows = append(view.Rows, row)
	}
	return panel{Title: "Sample sessions, each from its first request", Wide: true, Lanes: view,
		Note: "Dark is the wait for the first token, light the reply, and a gap is think time. Amber turns were slow and red ones failed. Hover for details."}
}

// sampleSessions picks sessions of the steady window, from the most turns to the fewest.
func (r *Result) sampleSessions() [][]*analysis.Request {
	const maxLanes, maxTurns = 16, 100
	counts := make([]int, len(r.run.Sessions))
	var steady []int32
	for _, request := range r.run.Requests {
		if request.Steady {
			counts[request.Session]++
			if counts[request.Session] == 1 {
				steady = append(steady, request.Session)
			}
		}
	}
	slices.SortStableFunc(steady, func(a, b int32) int { return counts[b] - counts[a] })
	picked := every(steady, maxLanes)
	sessions := make([][]*analysis.Request, len(picked))
	for _, request := range r.run.Requests {
		if i := slices.Index(picked, request.Session); i >= 0 && len(sessions[i]) < maxTurns {
			sessions[i] = append(sessions[i], request)
		}
	}
	return sessions
}

func (r *Result) laneTurn(request *analysis.Request, start, span float64) laneTurn {
	took := max(request.Finish-request.Dispatch, 1e-6)
	turn := laneTurn{Left: 100 * (request.Dispatch - start) / span, Width: 100 * took / span, Waiting: 100}
	turn.Tip = fmt.Sprintf("turn %d: %s tokens in, %s out", request.Turn, units.Count(request.Input), units.Count(request.Output))
	if r.Analysis.HitKnown(request) {
		turn.Tip += ", " + units.Count(request.Cached) + " cached"
	}
	if !math.IsNaN(request.TTFT) {
		turn.Waiting, turn.Tip = min(100*request.TTFT/took, 100), turn.Tip+", TTFT "+units.Seconds(request.TTFT)
	}
	if request.Worker != analysis.None {
		turn.Tip += ", on " + clip(plain(analysis.ShortName(r.run.WorkerNames[request.Worker])), 60)
	}
	if request.Cause != 0 {
		turn.Class, turn.Tip = "slow", turn.Tip+"; slow: "+causeName(request.Cause)
	}
	if request.Failed {
		turn.Class = "failed"
	}
	return turn
}
