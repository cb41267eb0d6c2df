package formats

import (
	"cmp"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/workload"
)

// A weka decodes Weka's Claude Code sessions.
type weka struct {
	// names counts how often a session id has come.
	names map[string]int
	// absolute is set once the session has a subagent timed on the session's clock.
	absolute bool
}

func isWeka(rec *record) bool {
	requests := rec.lookup("requests")
	first := record{object: requests.GetObject("0")}
	return requests != nil && (first.object == nil || first.firstKey("t", "in", "out") != "")
}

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
	d.absolute = false
	in.stateBlockSize(rec, "block_size")
	d.requests(in, rec, main)
}

func (d *weka) requests(in *input, rec *record, a wekaAgent) {
	var last *rows.Row
	systemTokens, answered := int32(rec.optionalCount("tool_tokens")+rec.optionalCount("system_tokens")), true
	rec.each("requests", func() {
		at := a.origin + rec.instant("t", in.unit)
		if at.Abs() >= maxClock {
			rec.fail("t", "out of range")
		}
		if rec.id("type") == "subagent" {
			d.requests(in, rec, d.subagent(in, rec, a, at))
			return
		}
		r := in.Add(rec.at)
		r.Session, r.Type, r.Subagent, r.Start = a.id, a.label, a.agent, at
		r.Input, r.Output = rec.count("in"), rec.count("out")
		r.Service, r.Think = rec.duration("api_time", in.unit), d.thinkTime(in, rec, r, last)
		in.setPrefix(r, rec, "hash_ids", a.scope)
		r.ModelNumber, r.SystemTokens = in.Model(rec.str("model")), systemTokens
		// A streamed reply may have an empty stop. Most of those called a tool.
		r.StartsTask, answered = answered && rec.lookup("stop") != nil, string(rec.str("stop")) == "end_turn"
		last = r
	})
}

// thinkTime returns a recorded think time if it counts from the end of last,
// the same agent's previous request. In Weka's own files it counts from the last
// request that has an api_time, and in SemiAnalysis's from any agent's last.
func (d *weka) thinkTime(in *input, rec *record, r, last *rows.Row) time.Duration {
	recorded := rec.duration("think_time", in.unit)
	if recorded == workload.Unknown || last == nil || last.Service == workload.Unknown {
		return workload.Unknown
	}
	idle := max(0, r.Start-last.End())
	if (recorded - idle).Abs() > workload.ClockSlack {
		in.counts["think times that contradict the starts and service times, which are played instead"]++
		return workload.Unknown
	}
	if d.absolute {
		return workload.Unknown
	}
	return recorded
}

// subagent reads a subagent's entry, whose time is at. In Weka's own files its
// requests count from 0, and at is its finish if it has a duration. In
// SemiAnalysis's they are on the session's clock, and at is its start.
func (d *weka) subagent(in *input, rec *record, parent wekaAgent, at time.Duration) wekaAgent {
	duration := max(0, rec.duration("duration_ms", time.Millisecond))
	a := wekaAgent{
		id:     d.uniqueName(parent.id + "/" + cmp.Or(rec.id("agent_id"), "agent")),
		label:  rec.id("subagent_type"),
		scope:  parent.scope,
		origin: at - duration,
		agent:  &rows.Subagent{Parent: parent.id, Async: rec.id("status") == "async_launched", Finish: at},
	}
	first := record{object: rec.lookup("requests").GetObject("0"), text: rec.text}
	firstAt := first.instant("t", in.unit)
	if first.err == nil && parent.origin == 0 && firstAt >= at-time.Millisecond && (at > 0 || duration > 0) {
		a.origin, a.agent.Finish = 0, at+duration
		d.absolute = true
		in.counts["subagents whose times are taken to be on their session's clock, as none precedes the subagent's own"]++
	}
	return a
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
