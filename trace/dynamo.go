package trace

import "github.com/turnload/turnload/internal/load/workload"

// decodeDynamo reads one event of a Dynamo request trace, bare or in the
// envelope that the file sink puts around it.
func (l *loader) decodeDynamo(rec *record) {
	if rec.lookup("event") == nil {
		l.decodeDynamoEvent(rec)
		return
	}
	rec.within("event", func() { l.decodeDynamoEvent(rec) })
}

func (l *loader) decodeDynamoEvent(rec *record) {
	if string(rec.required("event_type")) != "request_end" {
		if rec.err == nil {
			l.otherEvents++
		}
		return
	}
	r := l.add(rec.at)
	rec.within("request", func() {
		r.chatID = rec.id("request_id")
		r.start, r.service = rec.instant("request_received_ms", l.unit()), rec.duration("total_time_ms", l.unit())
		r.output = rec.count("output_tokens")
		hashed := false
		rec.within("replay", func() {
			if hashed = rec.has("input_length"); hashed {
				r.input = rec.count("input_length")
			}
			l.stateBlockSize(rec, "trace_block_size")
			l.setPrefix(r, rec, "input_sequence_hashes", workload.Global)
		})
		if !hashed {
			r.input = rec.count("input_tokens")
		}
	})
	rec.within("agent_context", func() {
		r.session = rec.id("session_id")
		if parent := rec.id("parent_session_id"); parent != "" {
			r.agent = &subagent{parentSession: parent, finish: r.start}
		}
	})
	r.standalone = r.session == "" && r.agent == nil
}
