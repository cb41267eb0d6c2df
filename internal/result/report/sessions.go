package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/units"
)

// sessions is a chart with a lane for each session.
type sessions struct {
	// A subagent's lane follows its parent's.
	Lanes []sessionLane `json:"lanes"`
	// A turn is coloured by one of each.
	Workers []swatch `json:"workers"`
	Causes  []swatch `json:"causes"`
}

type swatch struct {
	Name   string `json:"name"`
	Colour int    `json:"colour"`
}

type sessionLane struct {
	Name string `json:"name"`
	// Tree is the arrival that a session and its subagents share.
	Tree     int  `json:"tree"`
	Subagent bool `json:"subagent,omitempty"`
	// Each turn is its dispatch, its TTFT and its length in seconds, its indexes in
	// Workers and Causes, its number, and its input, cached and output tokens.
	Turns []floats `json:"turns"`
}

func (r runView) sessionsPanel(t *timeline) panel {
	view := &sessions{Workers: []swatch{{"unknown", grey}}, Causes: []swatch{{"not slow, or outside the steady window", grey}}}
	swatchOf := make(map[int32]int) // a decode worker has none
	for _, request := range r.Run.Requests {
		if request.Worker == analysis.None || swatchOf[request.Worker] > 0 || len(swatchOf) == maxWorkers {
			continue
		}
		name := r.Run.WorkerIDs[request.Worker].String()
		swatchOf[request.Worker] = len(view.Workers)
		view.Workers = append(view.Workers, swatch{when(r.Analysis.Disaggregated, "prefill ") + workerName(name), t.colour(name)})
	}
	for i, cause := range analysis.Causes() {
		view.Causes = append(view.Causes, swatch{causeName(cause), i - 1})
	}
	view.Causes[analysis.OutsideEngine].Colour = 0 // its own is green, which reads as good
	view.Causes[analysis.Error].Colour, view.Causes[analysis.Cancelled].Colour = red, len(view.Causes)

	picked, trees := r.pickTurns()
	laneOf := make(map[int32]int)
	for _, request := range picked {
		if _, ok := laneOf[request.Session]; !ok {
			session := r.Run.Sessions[request.Session]
			laneOf[request.Session] = len(view.Lanes)
			view.Lanes = append(view.Lanes, sessionLane{Name: clip(plain(session.ID), 40), Tree: session.Arrival, Subagent: session.Parent != ""})
		}
		lane := &view.Lanes[laneOf[request.Session]]
		lane.Turns = append(lane.Turns, r.sessionTurn(request, swatchOf[request.Worker]))
	}
	slices.SortStableFunc(view.Lanes, func(a, b sessionLane) int { return cmp.Compare(a.Tree, b.Tree) })

	c := t.chart(axis{}, nil)
	c.Sessions = view
	note := "A turn is solid until its first token and pale for its reply; the line between turns is think time, or a wait for subagents. Zoom in to see the sessions of a moment."
	if len(picked) < len(r.Run.Requests) {
		note += fmt.Sprintf(" The page holds %s: those of the slowest requests, and a sample.", units.Counted(trees, "session tree"))
	}
	return panel{Title: "Sessions and their subagents", Wide: true, Chart: &c, Note: note}
}

func (r runView) sessionTurn(request *analysis.Request, worker int) floats {
	cause, cached, output := request.Cause, math.NaN(), math.NaN()
	switch {
	case request.OK:
		output = float64(request.Output) // of others, it may be only what was asked for
	case request.Failed:
		cause = analysis.Error
	default:
		cause = analysis.Cancelled
	}
	if r.Analysis.HitKnown(request) {
		cached = float64(request.Cached)
	}
	return floats{
		math.Round(request.Dispatch*1e4) / 1e4, roundForPage(1000*request.TTFT) / 1000, roundForPage(1000*(request.Finish-request.Dispatch)) / 1000,
		float64(worker), float64(cause), float64(request.Turn), float64(request.Input), cached, output,
	}
}

// pickTurns returns, in order, as many turns as the page has room for, and the
// count of their trees. Those around the slowest requests come first, then whole trees.
func (r runView) pickTurns() (picked []*analysis.Request, trees int) {
	const maxTurns, maxTrees, aroundSlow = 14_000, 1500, 40
	byTree := make(map[int][]*analysis.Request)
	var order []int
	for _, request := range r.Run.Requests {
		tree := r.Run.Sessions[request.Session].Arrival
		if byTree[tree] == nil {
			order = append(order, tree)
		}
		byTree[tree] = append(byTree[tree], request)
	}
	chosen, chosenTrees := make(map[*analysis.Request]bool), make(map[int]bool)
	choose := func(tree int, turns []*analysis.Request) {
		for _, turn := range turns[:min(len(turns), maxTurns-len(chosen))] {
			chosen[turn], chosenTrees[tree] = true, true
		}
	}
	for _, slow := range r.listedSlow() {
		tree := r.Run.Sessions[slow.Request.Session].Arrival
		choose(tree, around(byTree[tree], slow.Request, aroundSlow))
	}
	room := len(order)
	if len(r.Run.Requests) > maxTurns {
		room = max(1, (maxTurns-len(chosen))*len(order)/len(r.Run.Requests))
	}
	for _, tree := range evenlySpaced(order, min(room, maxTrees)) {
		choose(tree, slices.DeleteFunc(byTree[tree], func(turn *analysis.Request) bool { return chosen[turn] }))
	}
	return slices.DeleteFunc(slices.Clone(r.Run.Requests), func(turn *analysis.Request) bool { return !chosen[turn] }), len(chosenTrees)
}

// around returns one of the turns, and up to count on each side of it.
func around(turns []*analysis.Request, one *analysis.Request, count int) []*analysis.Request {
	i := slices.Index(turns, one)
	return turns[max(0, i-count):min(len(turns), i+count+1)]
}
