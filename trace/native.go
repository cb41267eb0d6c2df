package trace

// noParent is the parent_chat_id of a row that starts a session.
const noParent = "-1"

// decodeNative reads a row of turnload's own format, which is also Bailian's.
func (l *loader) decodeNative(rec *record) {
	r := l.add(rec.at)
	rec.required("chat_id")
	r.chatID, r.label, r.session = rec.id("chat_id"), rec.id("type"), rec.id("session_id")
	if r.chatID == noParent {
		rec.fail("chat_id", "-1 is not an id: it stands for no parent")
	}
	if parent := rec.id("parent_chat_id"); parent != noParent {
		r.parentChat = parent
	}
	r.start = rec.instant("timestamp", l.unit())
	r.input, r.output = rec.count("input_length"), rec.count("output_length")
	r.think, r.service = rec.duration("time_to_parent_chat", l.unit()), rec.duration("service_time", l.unit())
	r.standalone = rec.flag("standalone") && r.session == "" && r.parentChat == ""
	if rec.has("turn") {
		r.turn = rec.count("turn")
	}
	if parent := rec.id("parent_session_id"); parent != "" {
		r.agent = &subagent{parentSession: parent, async: rec.flag("async"), finish: r.start}
		if rec.has("session_end") {
			r.agent.finish = rec.instant("session_end", l.unit())
		}
	}

	l.stateBlockSize(rec, "block_size")
	l.setPrefix(r, rec, "hash_ids", l.scope(rec.id("hash_scope")))
}
