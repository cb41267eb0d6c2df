package formats

import "github.com/turnload/turnload/internal/load/rows"

// noParent is the parent_chat_id of a row that starts a session.
const noParent = "-1"

// decodeNative reads a row of turnload's own format, which is also Bailian's.
func decodeNative(in *input, rec *record) {
	r := in.Add(rec.at)
	rec.required("chat_id")
	r.ChatID, r.Type, r.Session = rec.id("chat_id"), rec.id("type"), rec.id("session_id")
	if r.ChatID == noParent {
		rec.fail("chat_id", "-1 is not an id: it stands for no parent")
	}
	if parent := rec.id("parent_chat_id"); parent != noParent {
		r.ParentChat = parent
	}
	r.Start = rec.instant("timestamp", in.unit)
	r.Input, r.Output = rec.count("input_length"), rec.count("output_length")
	r.Think, r.Service = rec.duration("time_to_parent_chat", in.unit), rec.duration("service_time", in.unit)
	r.Standalone = rec.flag("standalone") && r.Session == "" && r.ParentChat == ""
	if rec.has("turn") {
		r.Turn = rec.count("turn")
	}
	if parent := rec.id("parent_session_id"); parent != "" {
		r.Subagent = &rows.Subagent{Parent: parent, Async: rec.flag("async"), Finish: r.Start}
		if rec.has("session_end") {
			r.Subagent.Finish = rec.instant("session_end", in.unit)
		}
	}

	in.stateBlockSize(rec, "block_size")
	in.setPrefix(r, rec, "hash_ids", in.Scope(rec.id("hash_scope")))
}
