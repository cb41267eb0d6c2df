package formats

import (
	"cmp"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/load/rows"
	"github.com/turnload/turnload/internal/load/workload"
)

// A weka decodes Weka's Claude Code sessions.
type weka struct {
	// names counts how often a session id has come.
	names map[string]int
}

func newWeka() decoder { return &weka{names: map[string]int{}} }

func (*weka) finish(*input) error { return nil }

// A wekaAgent is the main agent of a Weka session, or one of its subagents.
type wekaAgent struct {
	id, label string
	scope     workload.Scope
	// origin is what the times of its requests count from.
	origin time.Duration
	agent  *rows.Subagent
}

// decode reads one whole session.
func (d *weka) decode(in *input, rec *record) {
	main := wekaAgent{id: d.uniqueName(cmp.Or(rec.id("id"), "session"))}
	if rec.id("hash_id_scope") != "global" {
		main.scope = in.Scope(main.id)
	}
	in.stateBlockSize(rec, "block_size")
	d.requests(in, rec, main)
}

func (d *weka) requests(in *input, rec *record, a wekaAgent) {
	timed := false
	rec.each("requests", func() {
		at := a.origin + rec.instant("t", in.unit)
		if at.Abs() >= maxClock {
			rec.fail("t", "out of range")
		}
		if rec.id("type") == "subagent" {
			d.requests(in, rec, d.subagent(rec, a, at))
			return
		}
		r := in.Add(rec.at)
		r.Session, r.Type, r.Subagent, r.Start = a.id, a.label, a.agent, at
		r.Input, r.Output = rec.count("in"), rec.count("out")
		// think_time counts from the last request that has an api_time, so
		// after one without, it covers time that is already spent.
		if timed {
			r.Think = rec.duration("think_time", in.unit)
		}
		r.Service = rec.duration("api_time", in.unit)
		timed = r.Service != workload.Unknown
		in.setPrefix(r, rec, "hash_ids", a.scope)
	})
}

// subagent reads a subagent's entry. Its time is the finish if it has a
// duration, and otherwise the start.
func (d *weka) subagent(rec *record, parent wekaAgent, at time.Duration) wekaAgent {
	return wekaAgent{
		id:     d.uniqueName(parent.id + "/" + cmp.Or(rec.id("agent_id"), "agent")),
		label:  rec.id("subagent_type"),
		scope:  parent.scope,
		origin: at - max(0, rec.duration("duration_ms", time.Millisecond)),
		agent:  &rows.Subagent{Parent: parent.id, Async: rec.id("status") == "async_launched", Finish: at},
	}
}

// uniqueName returns name, with a number added if a session has had it before.
func (d *weka) uniqueName(name string) string {
	unique := name
	for d.names[unique] > 0 {
		d.names[name]++
		unique = name + "#" + strconv.Itoa(d.names[name])
	}
	d.names[unique]++
	return unique
}
