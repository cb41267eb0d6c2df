package formats

import (
	"errors"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/workload"
)

// dependencies holds what Dynamo's agentic rows wait for. They become sessions
// and subagents, since a replay can express no other dependency.
type dependencies struct {
	byID  map[string]*rows.Row
	waits map[*rows.Row]wait
}

// A wait says that a row is due some time after the last of other requests has ended.
type wait struct {
	ids   []string
	then  time.Duration
	timed bool
}

// decode reads a row's id and dependencies, and reports whether it has any.
func (d *dependencies) decode(in *input, rec *record, r *rows.Row, timed bool) bool {
	id := rec.id("request_id")
	if id == "" {
		return false
	}
	w := wait{timed: timed}
	for _, item := range rec.lookup("wait_for").GetArray() {
		w.ids = append(w.ids, string(textOf(item)))
	}
	if len(w.ids) > 0 {
		w.then = max(0, delay(in, rec)) + max(0, rec.duration("tool_wait_ms", time.Millisecond))
		d.waits[r] = w
	}
	if rec.err == nil {
		d.byID[id] = r
	}
	return len(w.ids) > 0
}

// resolve gives each waiting row its time and its session's parent.
func (d *dependencies) resolve(in *input) error {
	if len(d.waits) == 0 {
		return nil
	}
	in.Trace.Format, in.Trace.Untimed = "dynamo-agentic", false
	var (
		lastRows     = map[string]*rows.Row{}
		subagents    = map[string]*rows.Subagent{}
		ignoredLinks int
	)
	earliest, _ := in.Span()
	err := in.Check(func(r *rows.Row) error {
		w := d.waits[r]
		var awaited []*rows.Row
		for _, id := range w.ids {
			if other := d.byID[id]; other != nil && other.Number < r.Number {
				awaited = append(awaited, other)
			} else {
				ignoredLinks++
			}
		}
		if r.Session == "" {
			r.Session = "request " + strconv.Itoa(r.Number)
			if len(awaited) > 0 && lastRows[awaited[0].Session] == awaited[0] {
				r.Session = awaited[0].Session
			}
		}
		for _, other := range awaited {
			r.Start = max(r.Start, w.earliestAfter(other))
		}
		if r.Start > earliest+workload.MaxTime {
			return errors.New("wait_for: the waits add up to more than 20 years")
		}
		first := lastRows[r.Session] == nil
		for _, other := range awaited {
			switch child := subagents[other.Session]; {
			case other.Session == r.Session:
				r.Think = w.then
			case first && r.Subagent == nil:
				r.Subagent = &rows.Subagent{Parent: other.Session, Async: true, Finish: r.Start}
				subagents[r.Session] = r.Subagent
			case child != nil && child.Parent == r.Session:
				child.Async, child.Finish = false, r.Start-w.then
			default:
				ignoredLinks++
			}
		}
		lastRows[r.Session] = r
		return nil
	})
	in.NoteCount(ignoredLinks, "wait_for links that are not played, as they name no earlier row of the session, its parent or its subagents")
	return err
}

// earliestAfter returns the first time at which a row can start, given one that it waits for.
func (w wait) earliestAfter(other *rows.Row) time.Duration {
	if other.Service == workload.Unknown && !w.timed {
		return other.Start + workload.NominalService(other.Output) + w.then
	}
	return other.End() + w.then
}
