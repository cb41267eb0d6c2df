package analysis

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
)

// ActionOutage is the action of an event that was not planned, but found in the run.
const ActionOutage cluster.Action = "outage"

// An Event is something that befell workers, with what it cost and how it ended.
// It is one that the run planned, or outages that overlap.
type Event struct {
	Action cluster.Action `json:"action"`
	// Workers is empty for an outage in which every request failed.
	Workers []string `json:"workers"`
	// AtS counts from the start of the run. ReadyS is the time from then until
	// all its workers took requests, and nil if the run does not show that.
	AtS    float64  `json:"at_s"`
	ReadyS *float64 `json:"ready_s"`

	// An event that adds workers has no Outcome, and no cost.
	Outcome Outcome `json:"outcome,omitempty"`
	// RecoveryS is the time from AtS until turns were served as before, if they were.
	RecoveryS *float64 `json:"recovery_s"`
	// SlowShareAtEnd is that of the turns AtEnd which failed, or were much slower than Before.
	SlowShareAtEnd *float64 `json:"slow_share_at_end"`
	// CutShort reports that the next event came before the load's end.
	CutShort bool `json:"cut_short"`
	// WithEarlier reports that an earlier event was not over, so that the outcome and the cost are of both.
	WithEarlier bool `json:"with_earlier"`
	Cost

	// AtEnd is the last quarter of the time up to the next event or the load's end. A phase without requests is nil.
	Before *Phase `json:"before"`
	During *Phase `json:"during"`
	AtEnd  *Phase `json:"at_end"`

	// Absences are the times in which its workers took no requests. One without an end has an infinite ToS.
	Absences []Absence `json:"-"`
}

// An Absence is a time in which a server took no requests. With Server "" it is that of all.
type Absence struct {
	Server     string
	FromS, ToS float64
}

// EndsInTrouble reports that many turns AtEnd were slow, whatever the Outcome.
func (e *Event) EndsInTrouble() bool { return stats.Or(e.SlowShareAtEnd, 0) >= troubledShare }

// readyAt returns when the last of its workers took requests, which may be never.
func (e *Event) readyAt() float64 {
	at := e.AtS
	for _, absence := range e.Absences {
		at = max(at, absence.ToS)
	}
	return at
}

func (e *Event) add(absence Absence) {
	e.Absences = append(e.Absences, absence)
	if absence.Server != "" && !slices.Contains(e.Workers, absence.Server) {
		e.Workers = append(e.Workers, absence.Server)
	}
}

func (a *analyzer) readEventRows() error {
	changes, unreadable, err := a.EventRows()
	a.changesOfWorkers = changes
	if unreadable > 0 {
		a.Logs.Events = &Log{Rows: len(changes), Unreadable: unreadable, FirstError: "a line of " + folder.EventsFile}
	}
	return err
}

// findEvents lists the planned events that took place, or else the outages.
func (a *analyzer) findEvents() {
	a.Events, a.Outages = a.plannedEvents(), []Outage{}
	// Beside planned events, a worker that is swamped would be taken for one more that is down.
	if a.Events == nil {
		a.findOutages()
	}
	// A virtual worker goes down only as planned. And real traffic changes by the hour, so the time before is no measure.
	if a.Events == nil && !a.Virtual && !a.IsRealTraffic() {
		a.Events = a.outageEvents()
	}
	// Of events at one time, the last is charged with what follows, so that is the most harmful.
	harm := func(e *Event) int {
		return slices.Index([]cluster.Action{cluster.Add, cluster.Drain, cluster.Rolling, cluster.Kill, cluster.Lose}, e.Action)
	}
	slices.SortStableFunc(a.Events, func(x, y *Event) int { return cmp.Or(cmp.Compare(x.AtS, y.AtS), harm(x)-harm(y)) })
	for _, e := range a.Events {
		slices.SortFunc(e.Workers, compareNames)
		if ready := e.readyAt(); !math.IsInf(ready, 1) {
			e.ReadyS = new(toMillisecond(ready - e.AtS))
		}
	}
}

func toMillisecond(seconds float64) float64 { return math.Round(seconds*1000) / 1000 }

func (a *analyzer) plannedEvents() (events []*Event) {
	byNumber := make(map[int]*Event)
	// A worker may be killed again while it starts, so several absences can wait for it.
	type pending struct {
		event   *Event
		absence int
	}
	awaited := make(map[string][]pending)
	for _, row := range a.changesOfWorkers {
		server, at := address(row.URL), a.Since(row.Unix)
		switch row.Change {
		case schema.Ready:
			for _, p := range awaited[server] {
				p.event.Absences[p.absence].ToS = at
			}
			delete(awaited, server)
		case schema.Killed, schema.Draining, schema.Starting:
			e := byNumber[row.Event]
			if e == nil {
				e = &Event{Action: a.Planned[row.Event].Action, AtS: at}
				byNumber[row.Event], events = e, append(events, e)
			}
			awaited[server] = append(awaited[server], pending{e, len(e.Absences)})
			e.add(Absence{server, at, math.Inf(1)})
		}
	}
	return events
}

// outageEvents makes one event of outages that overlap, since their costs cannot be told apart.
func (a *analyzer) outageEvents() (events []*Event) {
	var last *Event
	for _, o := range slices.SortedStableFunc(slices.Values(a.Outages), func(x, y Outage) int { return cmp.Compare(x.FromS, y.FromS) }) {
		absence := Absence{Server: stats.Or(o.Worker, ""), ToS: math.Inf(1)}
		absence.FromS = a.firstFailure(absence.Server, o.FromS)
		if o.Ended {
			absence.ToS = o.end()
		}
		if last == nil || absence.FromS > last.readyAt() {
			last = &Event{Action: ActionOutage, Workers: []string{}, AtS: absence.FromS}
			events = append(events, last)
		}
		last.add(absence)
	}
	return events
}

// firstFailure returns when an outage began that was noticed at a time. The requests that a
// server takes with it fail at once, and so before the next scrape or the next routing.
func (a *analyzer) firstFailure(server string, noticed float64) float64 {
	const lookBack = 60 // seconds
	isOn := func(worker int32) bool { return worker != None && address(a.WorkerIDs[worker].Server) == server }
	recent := a.endedIn(span{noticed - lookBack, noticed})
	slices.SortStableFunc(recent, func(x, y *Request) int { return cmp.Compare(y.Finish, x.Finish) })
	first := noticed
	for _, r := range recent {
		if r.OK && (server == "" || isOn(r.Decoder())) {
			break
		}
		// A request that fails may name no worker.
		if r.serverFailed && (server == "" || r.Worker == None || isOn(r.Worker) || isOn(r.Decoder())) {
			first = r.Finish
		}
	}
	return first
}

// WasPlannedAway reports whether a planned event took a worker, or the server of which it is a rank.
func (a *Analysis) WasPlannedAway(worker string) bool {
	server, _, _ := strings.Cut(worker, " ")
	return slices.ContainsFunc(a.Events, func(e *Event) bool {
		return takesWorkers(e) && e.Action != ActionOutage && slices.Contains(e.Workers, address(server))
	})
}

// EndsInTrouble reports that this holds of any event.
func (a *Analysis) EndsInTrouble() bool { return slices.ContainsFunc(a.Events, (*Event).EndsInTrouble) }

// WorkersChanged reports whether workers left or joined during the run, which moves sessions and skews their shares.
func (a *Analysis) WorkersChanged() bool { return len(a.Events)+len(a.Outages) > 0 }
