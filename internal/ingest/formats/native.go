package formats

import (
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/workload"
)

// noParent is the parent_chat_id of a row that starts a session.
const noParent = "-1"

// nativeKeys returns the keys of a native row.
func nativeKeys() []string {
	return []string{
		"timestamp", "input_length", "output_length", "session_id", "chat_id", "parent_chat_id", "hash_ids", "block_size", "hash_scope",
		"time_to_parent_chat", "service_time", "type", "turn", "parent_session_id", "async", "session_end", "standalone", "untimed",
		"model", "class", "starts_task", "tasks_unknown", "user", "system_tokens", "people", "from_monday",
	}
}

// A native decodes turnload's own format, which is also Bailian's.
type native struct {
	untimed int
	// exactKeys reports that every key so far is one of nativeKeys to the letter, and checkedKeys how many those are.
	exactKeys   bool
	checkedKeys int
}

func (d *native) decode(in *input, rec *record) {
	in.collectKeys(rec)
	if len(in.keys) != d.checkedKeys {
		isOther := func(key string) bool { return !slices.Contains(nativeKeys(), key) }
		d.checkedKeys, d.exactKeys = len(in.keys), len(in.keys) < maxKeysListed && !slices.ContainsFunc(in.keys, isOther)
	}
	rec.exactKeys = d.exactKeys // most keys are absent, and looking for other spellings of them is slow
	rec.required("chat_id")
	start := in.timestamp(rec, "timestamp")
	r := decodeNativeKeys(in, rec, start, in.unit, in.unit)
	r.InSession = !rec.flag("standalone")
	if start == 0 && rec.flag("untimed") && rec.err == nil {
		d.untimed++
	}
	in.countFromMonday(rec)
}

func (d *native) finish(in *input) error {
	in.Trace.Untimed = d.untimed >= len(in.Rows)
	in.placeInWeek()
	in.noteUnreadKeys(nativeKeys())
	return nil
}

// countFromMonday comes after a row's other keys, so that a bad row does not count.
func (in *input) countFromMonday(rec *record) {
	if rec.flag("from_monday") && rec.err == nil {
		in.fromMonday++
	}
}

// placeInWeek gives the trace its time of the week, if all its rows count their times from a Monday's midnight.
func (in *input) placeInWeek() {
	if earliest, _ := in.Span(); in.fromMonday > 0 && in.fromMonday >= len(in.Rows) && earliest >= 0 {
		in.Trace.InWeek = new(earliest % workload.Week)
	}
}

// decodeNativeKeys adds a row with what native and mapped rows have in common.
func decodeNativeKeys(in *input, rec *record, start, thinkUnit, serviceUnit time.Duration) *rows.Row {
	r := in.Add(rec.at)
	r.Start = start
	r.ChatID, r.Type, r.Session = rec.id("chat_id"), rec.id("type"), rec.id("session_id")
	if r.ChatID == noParent {
		rec.fail("chat_id", "-1 is not an id: it stands for no parent")
	}
	if parent := rec.id("parent_chat_id"); parent != noParent {
		r.ParentChat = parent
	}
	r.Input, r.Output = rec.count("input_length"), rec.count("output_length")
	r.Think, r.Service = rec.duration("time_to_parent_chat", thinkUnit), rec.duration("service_time", serviceUnit)
	if rec.has("turn") {
		r.Turn = rec.count("turn")
	}
	r.ModelNumber, r.Person = in.Model([]byte(rec.label("model"))), in.Person(rec.label("user"))
	r.StartsTask, r.TasksUnknown = rec.flag("starts_task"), rec.flag("tasks_unknown")
	r.SystemTokens, in.Trace.People = int32(rec.optionalCount("system_tokens")), max(in.Trace.People, rec.optionalCount("people"))
	switch strings.ToLower(rec.label("class")) {
	case workload.Subagent.String():
		r.Class = workload.Subagent
	case workload.SideCall.String():
		r.Class = workload.SideCall
	}
	in.stateBlockSize(rec, "block_size")
	in.setPrefix(r, rec, "hash_ids", in.Scope(rec.id("hash_scope")))
	if parent := rec.id("parent_session_id"); parent != "" {
		r.Subagent = &rows.Subagent{Parent: parent, Async: rec.flag("async"), Finish: r.Start}
		if rec.has("session_end") {
			r.Subagent.Finish = rec.instant("session_end", in.unit)
		}
	}
	return r
}
