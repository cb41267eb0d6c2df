package trace

import (
	"cmp"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/load/workload"
)

// A wekaAgent is the main agent of a Weka session, or one of its subagents.
type wekaAgent struct {
	id, label string
	scope     workload.Scope
	// origin is what the times of its requests count from.
	origin time.Duration
	agent  *subagent
}

// decodeWeka reads one whole Claude Code session.
func (l *loader) decodeWeka(rec *record) {
	main := wekaAgent{id: l.uniqueName(cmp.Or(rec.id("id"), "session"))}
	if rec.id("hash_id_scope") != "global" {
		main.scope = l.scope(main.id)
	}
	l.stateBlockSize(rec, "block_size")
	l.decodeWekaRequests(rec, main)
}

func (l *loader) decodeWekaRequests(rec *record, a wekaAgent) {
	timed := false
	rec.each("requests", func() {
		at := a.origin + rec.instant("t", l.unit())
		if at.Abs() >= maxClock {
			rec.fail("t", "out of range")
		}
		if rec.id("type") == "subagent" {
			l.decodeWekaRequests(rec, l.wekaSubagent(rec, a, at))
			return
		}
		r := l.add(rec.at)
		r.session, r.label, r.agent, r.start = a.id, a.label, a.agent, at
		r.input, r.output = rec.count("in"), rec.count("out")
		// think_time counts from the last request that has an api_time, so
		// after one without, it covers time that is already spent.
		if timed {
			r.think = rec.duration("think_time", l.unit())
		}
		r.service = rec.duration("api_time", l.unit())
		timed = r.service != workload.Unknown
		l.setPrefix(r, rec, "hash_ids", a.scope)
	})
}

// wekaSubagent reads a subagent's entry. Its time is the finish if it has a
// duration, and otherwise the start.
func (l *loader) wekaSubagent(rec *record, parent wekaAgent, at time.Duration) wekaAgent {
	return wekaAgent{
		id:     l.uniqueName(parent.id + "/" + cmp.Or(rec.id("agent_id"), "agent")),
		label:  rec.id("subagent_type"),
		scope:  parent.scope,
		origin: at - max(0, rec.duration("duration_ms", time.Millisecond)),
		agent:  &subagent{parentSession: parent.id, async: rec.id("status") == "async_launched", finish: at},
	}
}

// uniqueName returns name, with a number added if a session has had it before.
func (l *loader) uniqueName(name string) string {
	unique := name
	for l.names[unique] > 0 {
		l.names[name]++
		unique = name + "#" + strconv.Itoa(l.names[name])
	}
	l.names[unique]++
	return unique
}
