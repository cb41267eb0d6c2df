package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// A slowRequest is what opens from a row of the table of slow requests.
type slowRequest struct {
	Title, Summary string
	// Session is its session's turns around it.
	Session *table
	// Worker says what its worker was doing, and Neighbours shows that, over Ticks.
	Worker     string
	Neighbours []neighbour
	Ticks      []string
	// Omitted counts the neighbours for which there is no room.
	Omitted int
	// The charts zoom to From and To, and show its Tree and WorkerName.
	From, To   float64
	Tree       int
	WorkerName string
}

// A neighbour is a request on the same worker. Left and Width are percentages
// of the time shown, and Waiting of itself.
type neighbour struct {
	Name, Detail, Class  string
	Left, Width, Waiting float64
}

// printedSlow is the rows of the ranking that page.css leaves on paper.
const printedSlow = 15

// listedSlow returns the slow requests that the page has room for.
func (r runView) listedSlow() []analysis.SlowRequest {
	listed := r.Analysis.SlowRequests.Requests
	return listed[:min(len(listed), 100)]
}

func (r runView) slowestPanel(t *timeline) panel {
	p, listed := panel{Title: "The slowest requests", Wide: true}, r.listedSlow()
	note := func(rows int) string {
		all := r.Analysis.SlowRequests.Count
		return when(!r.Run.IsRealTraffic(), "Those of one incident were slow on one worker at one time.") +
			when(all > rows, fmt.Sprintf(" These are %d of %s; report --csv has them all.", rows, units.Count(all)))
	}
	p.Note = "Follow a request to its session and its worker at that moment. " + note(len(listed))
	p.PaperNote = note(printedSlow)
	p.Table = &table{
		Head:  []string{"Sent at", "session", "turn", "worker", "incident", "input", "cached", "TTFT", "TPOT", "delay", "cause"},
		Words: map[int]bool{1: true, 3: true, 10: true},
	}
	sessionTurns := make(map[int32][]*analysis.Request)
	for _, slow := range listed {
		sessionTurns[slow.Request.Session] = nil
	}
	for _, request := range r.Run.Requests {
		if turns, ok := sessionTurns[request.Session]; ok {
			sessionTurns[request.Session] = append(turns, request)
		}
	}
	for i, slow := range listed {
		request, incident := slow.Request, units.Unknown
		if slow.Incident != nil {
			incident = fmt.Sprint(*slow.Incident)
		}
		p.Table.add(t.clockTime(slow.AtS, 2), clip(slow.SessionID, 40), fmt.Sprint(request.Turn), r.slowWorker(&slow), incident,
			units.Count(request.Input), r.cachedOf(request), seconds(slow.TTFTS), seconds(slow.TPOTS), units.Seconds(slow.DelayS), causeName(slow.Cause))
		p.Table.mark(0, "", fmt.Sprint("#slow-", i))
		p.Slow = append(p.Slow, r.describeSlow(&slow, sessionTurns[request.Session], t))
	}
	if r.Run.IsRealTraffic() {
		p.Note = "Follow a request to its session at that moment. " + note(len(listed))
		p.Table.dropColumn(slices.Index(p.Table.Head, "incident"))
		p.Table.dropColumn(slices.Index(p.Table.Head, "worker"))
		p.Table.Words = map[int]bool{1: true, len(p.Table.Head) - 1: true}
	}
	return p
}

func (r runView) nameOf(worker int32) string {
	if worker == analysis.None {
		return units.Unknown
	}
	return workerName(r.Run.WorkerIDs[worker].String())
}

// slowWorker names the worker on which a request was slow, with its role in a disaggregated cluster.
func (r runView) slowWorker(slow *analysis.SlowRequest) string {
	if slow.DecodeWorker != nil {
		return "decode " + r.nameOf(slow.Where)
	}
	return when(r.Analysis.Disaggregated && slow.Where != analysis.None, "prefill ") + r.nameOf(slow.Where)
}

func (r runView) cachedOf(request *analysis.Request) string {
	if !r.Analysis.HitKnown(request) {
		return units.Unknown
	}
	return units.Count(request.Cached)
}

func (r runView) describeSlow(slow *analysis.SlowRequest, turns []*analysis.Request, t *timeline) slowRequest {
	request := slow.Request
	took := max(request.Finish-request.Dispatch, 1e-3)
	margin := max(2*took, 1.5)
	view := slowRequest{
		Title:   fmt.Sprintf("%s, sent at %s", clip(slow.RequestID, 80), t.clockTime(slow.AtS, 2)),
		Summary: fmt.Sprintf("Cause: %s, for a delay of %s.", strings.ToLower(causeName(slow.Cause)), units.Seconds(slow.DelayS)) + describeFullPool(slow),
		Session: r.sessionTable(request, turns, t),
		Worker:  "Its worker is unknown. These are the run's requests at that time.",
		From:    request.Dispatch - margin, To: request.Finish + margin,
		Tree: r.Run.Sessions[request.Session].Arrival, WorkerName: r.nameOf(slow.Where),
	}
	if slow.WorkerState != nil {
		view.Worker = r.describeWorker(slow)
	}
	from, length := max(0, request.Dispatch-took/2), 1.75*took
	view.Ticks = []string{t.clockTime(from, decimalsFor(length)), t.clockTime(from+length, decimalsFor(length))}
	others, omitted := r.neighbours(request, slow.Where, slow.DecodeWorker != nil)
	view.Omitted = omitted
	for _, other := range others {
		view.Neighbours = append(view.Neighbours, r.neighbour(other, slow, from, length))
	}
	return view
}

func (r runView) describeWorker(slow *analysis.SlowRequest) string {
	state, halfway := slow.WorkerState, "to its first token"
	if slow.DecodeWorker != nil || slow.TTFTS == nil {
		halfway = "through" + when(slow.DecodeWorker != nil, " its reply")
	}
	reading := joinKnown(" and ",
		when(state.Waiting != nil, units.Maybe(func(n float64) string { return units.Count(int(n)) }, state.Waiting)+" waiting"),
		when(state.KVHeld != nil, percent(state.KVHeld)+" of its pool held"))
	return joinKnown(" ",
		fmt.Sprintf("Halfway %s, %s had %s in flight.", halfway, r.slowWorker(slow), units.Counted(state.InFlight, "other request")),
		when(reading != "", "The nearest reading has "+reading+"."),
		when(slow.DecodeWorker == nil, "It prefilled "+units.Counted(int(state.PrefilledTokens), "token")+" for others while this one was under way."))
}

// describeFullPool gives the evidence for that cause, which a pool far from 100% does not seem to bear out.
func describeFullPool(slow *analysis.SlowRequest) string {
	s := slow.PoolShortage
	if s == nil {
		return when(slow.Preempted, " The engine preempted it.")
	}
	text := fmt.Sprintf(" While it waited, running requests held %s of the pool of %s", units.Percent(s.KVHeld), workerName(s.Worker))
	if s.KVNeeded == nil {
		return text + "."
	}
	text += fmt.Sprintf(", and %s needed %s.", cmp.Or(when(s.OwnPrompt, "its prompt"), "the prompt first in line"), percent(s.KVNeeded))
	return text + when(s.KVHeld+*s.KVNeeded <= 1, " Between two readings, others may have taken the rest.")
}

func (r runView) sessionTable(slow *analysis.Request, turns []*analysis.Request, t *timeline) *table {
	view := &table{Head: []string{"Turn", "sent at", when(r.Analysis.Disaggregated, "prefill ") + "worker", "input", "expected", "cached", "TTFT", "TPOT"}, Words: map[int]bool{2: true}}
	for _, turn := range around(turns, slow, 4) {
		view.add(fmt.Sprint(turn.Turn), t.clockTime(turn.Dispatch, 2), r.nameOf(turn.Worker), units.Count(turn.Input), units.Count(turn.Expected),
			r.cachedOf(turn), seconds(stats.Known(turn.TTFT)), seconds(stats.Known(turn.TPOT)))
		if turn == slow {
			for column := range view.Head {
				view.mark(column, bad, "")
			}
		}
	}
	return view
}

// neighbours returns a request and some that were on its worker with it: those
// that prefilled most while it was there or, on a decode worker, the longest.
func (r runView) neighbours(slow *analysis.Request, worker int32, onDecoder bool) (shown []*analysis.Request, omitted int) {
	const most = 10
	var found []*analysis.Request
	for _, other := range r.Run.Requests {
		if other.Dispatch > slow.Leaves(worker) {
			break
		}
		together := other.Worker == slow.Worker
		if onDecoder {
			together = other.Decoder() == slow.Decoder()
		}
		if together && other.Leaves(worker) >= slow.Dispatch {
			found = append(found, other)
		}
	}
	weight := func(other *analysis.Request) int {
		switch {
		case other == slow:
			return math.MaxInt32
		case onDecoder:
			return int(other.Input)
		case other.FirstToken() >= slow.Dispatch:
			return int(other.Uncached())
		}
		return 0
	}
	heaviest := slices.Clone(found)
	slices.SortStableFunc(heaviest, func(a, b *analysis.Request) int { return weight(b) - weight(a) })
	heaviest = heaviest[:min(most, len(heaviest))]
	omitted = len(found) - len(heaviest)
	return slices.DeleteFunc(found, func(other *analysis.Request) bool { return !slices.Contains(heaviest, other) }), omitted
}

func (r runView) neighbour(request *analysis.Request, slow *analysis.SlowRequest, from, length float64) neighbour {
	position := func(at float64) float64 { return 100 * min(max((at-from)/length, 0), 1) }
	n := neighbour{Name: clip(plain(r.Run.Sessions[request.Session].ID), 24), Left: position(request.Dispatch), Waiting: 100}
	n.Width = position(request.Finish) - n.Left
	if !math.IsNaN(request.TTFT) && n.Width > 0 {
		n.Waiting = 100 * (position(request.FirstToken()) - n.Left) / n.Width
	}
	n.Detail = units.Count(request.Input) + " in"
	if r.Analysis.HitKnown(request) && slow.DecodeWorker == nil && slow.Cause != analysis.LargeContext {
		n.Detail = units.Count(request.Uncached()) + " uncached"
	}
	switch {
	case request == slow.Request:
		n.Class, n.Name = "subject", "this request"
	case request.Cause != 0:
		n.Class = "slow"
	}
	return n
}
