package formats

import (
	"cmp"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/workload"
)

func isDynamo(rec *record) bool {
	event := record{object: cmp.Or(rec.lookup("event").GetObject(), rec.object)}
	return event.lookup("event_type") != nil && event.firstKey("schema", "request", "tool", "agent_context") != ""
}

// decodeDynamo reads one event of Dynamo's request traces, bare or in the envelope that the file sink puts around it.
func decodeDynamo(in *input, rec *record) {
	if rec.lookup("event") == nil {
		decodeDynamoEvent(in, rec)
		return
	}
	rec.within("event", func() { decodeDynamoEvent(in, rec) })
}

func decodeDynamoEvent(in *input, rec *record) {
	if string(rec.required("event_type")) != "request_end" {
		if rec.err == nil {
			in.counts["skipped events that are not requests"]++
		}
		return
	}
	r := in.Add(rec.at)
	rec.within("request", func() {
		r.ChatID = rec.id("request_id")
		r.Start, r.Service = rec.instant("request_received_ms", in.unit), rec.duration("total_time_ms", in.unit)
		r.Output = rec.count("output_tokens")
		r.ModelNumber = in.Model(rec.str("model"))
		hashed := false
		rec.within("replay", func() {
			hashed = rec.has("input_length")
			if hashed {
				r.Input = rec.count("input_length")
			}
			in.stateBlockSize(rec, "trace_block_size")
			in.setPrefix(r, rec, "input_sequence_hashes", workload.Global)
		})
		if !hashed {
			r.Input = rec.count("input_tokens")
		}
	})
	rec.within("agent_context", func() {
		r.Session = rec.id("session_id")
		if parent := rec.id("parent_session_id"); parent != "" {
			r.Subagent = &rows.Subagent{Parent: parent, Finish: r.Start}
		}
	})
}
