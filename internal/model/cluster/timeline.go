package cluster

import (
	"slices"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/units"
)

// A Fleet is the simulated workers of a driver, by their indices in its router.
type Fleet interface {
	// Loads returns the router's figures.
	Loads() []route.WorkerStats
	// HoldsJobs reports whether a worker has a request, or KV that another is yet to fetch.
	HoldsJobs(index int) bool
	// URL also names a worker that is yet to join.
	URL(index int) string

	// Join adds a worker with the next index.
	Join(role route.Role)
	Drain(index int)
	Kill(index int)
	Restart(index int)
}

// A Timeline carries out a Plan. It has no clock: its driver calls Advance at
// the time that is Due and, while a worker Drains, soon after any request ends.
type Timeline struct {
	plan   Plan
	config *Config
	fleet  Fleet
	report func(schema.EventRow)

	now      time.Time
	start    time.Time // of the steady window
	upcoming []int     // events, soonest first
	members  []member
	rollouts []rollout
}

// A member is a worker, and the last change to it.
type member struct {
	role    route.Role
	state   schema.Change
	event   int
	readyAt time.Duration // engine.Never unless it is starting
}

// A rollout is a rolling event, and the workers that are yet to have their turn.
type rollout struct {
	event   int
	waiting []int
}

// NewTimeline returns the timeline of a cluster whose steady window starts at a time. It reports every change that it makes.
func NewTimeline(plan Plan, config *Config, fleet Fleet, start time.Time, report func(schema.EventRow)) *Timeline {
	t := &Timeline{plan: plan, config: config, fleet: fleet, start: start, report: report, upcoming: plan.order()}
	for i := range config.WorkerCount() {
		t.members = append(t.members, member{role: config.Role(i), state: schema.Ready, readyAt: engine.Never})
	}
	return t
}

// Due returns when the next event comes or the next worker is ready, if any does.
func (t *Timeline) Due() (at time.Time, exists bool) {
	due := engine.Never
	if len(t.upcoming) > 0 {
		due = t.plan.Events[t.upcoming[0]].At()
	}
	for _, m := range t.members {
		due = min(due, m.readyAt)
	}
	return t.start.Add(due), due != engine.Never
}

// Drains reports whether some worker waits for its requests to end.
func (t *Timeline) Drains() bool {
	return slices.ContainsFunc(t.members, func(m member) bool { return m.state == schema.Draining })
}

// Advance makes all changes that are due by now.
func (t *Timeline) Advance(now time.Time) {
	t.now = now
	for t.finishDrain() || t.finishStart() || t.continueRollout() || t.beginEvent() {
	}
}

func (t *Timeline) elapsed() time.Duration { return t.now.Sub(t.start) }

func (t *Timeline) finishDrain() bool {
	for i, m := range t.members {
		if m.state == schema.Draining && t.loads()[i].NumRequests == 0 && !t.fleet.HoldsJobs(i) {
			t.change(i, schema.Gone, m.event)
			t.fleet.Kill(i)
			return true
		}
	}
	return false
}

func (t *Timeline) finishStart() bool {
	for i, m := range t.members {
		if m.readyAt > t.elapsed() {
			continue
		}
		if m.state == schema.Starting {
			t.fleet.Join(m.role) // all take as long to start, so they join in the order of their indices
		} else {
			t.fleet.Restart(i)
		}
		t.change(i, schema.Ready, m.event)
		return true
	}
	return false
}

// continueRollout drains the next worker as soon as fewer are out than the event allows.
func (t *Timeline) continueRollout() bool {
	for i := range t.rollouts {
		r, out := &t.rollouts[i], 0
		for _, m := range t.members {
			if m.state != schema.Ready && m.event == r.event {
				out++
			}
		}
		if len(r.waiting) == 0 || out >= t.plan.Events[r.event].Workers {
			continue
		}
		// One that another event has taken out will start anew in any case.
		if next := r.waiting[0]; t.members[next].state == schema.Ready {
			t.drain(next, r.event)
		}
		r.waiting = r.waiting[1:]
		return true
	}
	return false
}

func (t *Timeline) beginEvent() bool {
	if len(t.upcoming) == 0 || t.plan.Events[t.upcoming[0]].At() > t.elapsed() {
		return false
	}
	number := t.upcoming[0]
	t.upcoming = t.upcoming[1:]
	switch e := t.plan.Events[number]; e.Action {
	case Kill, Lose:
		for _, i := range t.victims(e) {
			t.change(i, schema.Killed, number)
			t.fleet.Kill(i)
		}
	case Drain:
		for _, i := range t.victims(e) {
			t.drain(i, number)
		}
	case Add:
		for range e.Workers {
			t.members = append(t.members, member{role: t.config.AddedRole(e)})
			t.change(len(t.members)-1, schema.Starting, number)
		}
	case Rolling:
		t.rollouts = append(t.rollouts, rollout{number, t.serving(e)})
	}
	return true
}

func (t *Timeline) drain(index, event int) {
	t.fleet.Drain(index)
	t.change(index, schema.Draining, event)
}

// change notes and reports a worker's new state.
func (t *Timeline) change(index int, state schema.Change, event int) {
	m, action := &t.members[index], t.plan.Events[event].Action
	m.state, m.event, m.readyAt = state, event, engine.Never
	if state != schema.Ready && state != schema.Draining && action != Lose {
		m.readyAt = t.elapsed() + t.plan.Startup
	}
	row := schema.EventRow{
		Unix: units.Unix(t.now), Event: event, Action: string(action), Change: state,
		Index: index, URL: t.fleet.URL(index), Requests: t.loads()[index].NumRequests,
	}
	if m.role != route.Colocated {
		row.Role = m.role.String()
	}
	t.report(row)
}
