package formats

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/workload"
)

// Save writes a trace to a file, whole or not at all. The file keeps recorded
// lengths and waits, so it cannot hold a Transform, or sessions that Between has cut.
func Save(ctx context.Context, path string, t *workload.Trace) error {
	return files.Create(ctx, path, func(file io.Writer) error { return WriteNative(file, t) })
}

// WriteNative writes a trace as native rows, in time order.
func WriteNative(file io.Writer, t *workload.Trace) error {
	if t.SecretModels {
		labelled := *t
		labelled.Models, t = t.ModelLabels(), &labelled
	}
	parents := map[*workload.Session]*workload.Session{}
	for session := range t.AllSessions() {
		for _, child := range session.Children {
			parents[child] = session
		}
	}
	seen := map[int32]bool{0: true}
	for _, session := range t.Sessions {
		seen[session.Person] = true
	}
	var line []byte
	for _, r := range t.InTimeOrder() {
		line = appendRow(line[:0], t, r, parents[r.Session], t.People >= len(seen))
		if _, err := file.Write(line); err != nil {
			return err
		}
	}
	return nil
}

// appendRow appends a request's line. parent is the session that launched the request's, or nil.
// With hasIdle, the trace has more people than its rows show.
func appendRow(line []byte, t *workload.Trace, r workload.Request, parent *workload.Session, hasIdle bool) []byte {
	key := func(name string) []byte { return append(append(append(line, `,"`...), name...), `":`...) }
	number := func(name string, n int) { line = strconv.AppendInt(key(name), int64(n), 10) }
	seconds := func(name string, d time.Duration) {
		if d != workload.Unknown {
			line = appendSeconds(key(name), d)
		}
	}

	// The copies of a session have its ids, which in a file must differ.
	suffix := ""
	if r.Session.Copy > 0 {
		suffix = "~" + strconv.Itoa(r.Session.Copy)
	}

	parentChat := noParent
	if r.Parent != workload.None {
		parentChat = r.Session.Turns[r.Parent].ChatID + suffix
	}
	line = appendID(append(line, `{"chat_id":`...), r.ChatID+suffix)
	line = appendID(key("parent_chat_id"), parentChat)
	origin := stats.Or(t.InWeek, 0)
	seconds("timestamp", origin+r.Start)
	if t.InWeek != nil {
		line = append(key("from_monday"), "true"...)
	}
	number("input_length", r.Input)
	number("output_length", r.Output)
	if r.Type != "" {
		line = appendString(key("type"), r.Type)
	}
	number("turn", r.ID)
	if r.Model != 0 {
		line = appendString(key("model"), t.ModelName(r.Model))
	}
	if r.Class == workload.SideCall || r.Class == workload.Subagent && parent == nil {
		line = appendString(key("class"), r.Class.String())
	}
	if r.StartsTask {
		line = append(key("starts_task"), "true"...)
	}
	if person := int(r.Session.Person); person > 0 {
		number("user", 1+(person-1)%cmp.Or(t.People, person))
	}
	startsSession := r.Turn == &r.Session.Turns[0]
	if startsSession && hasIdle {
		number("people", t.People)
	}
	if startsSession && r.Session.TasksUnknown {
		line = append(key("tasks_unknown"), "true"...)
	}
	if startsSession && r.Session.SystemTokens > 0 {
		number("system_tokens", r.Session.SystemTokens)
	}
	if t.Sessionless {
		line = append(key("standalone"), "true"...)
	} else {
		line = appendString(key("session_id"), r.Session.ID+suffix)
	}
	if t.Untimed {
		line = append(key("untimed"), "true"...)
	}
	seconds("time_to_parent_chat", r.Think)
	seconds("service_time", r.Service)
	if parent != nil {
		line = appendString(key("parent_session_id"), parent.ID+suffix)
		line = strconv.AppendBool(key("async"), r.Session.Async)
		seconds("session_end", origin+r.Session.Finish)
	}
	if r.Prefix != nil {
		number("block_size", t.BlockSize)
		if r.Prefix.Scope != workload.Global {
			line = appendString(key("hash_scope"), t.IDFormat.Scopes[r.Prefix.Scope])
		}
		line = t.IDFormat.AppendJSON(key("hash_ids"), r.Prefix)
	}
	return append(line, "}\n"...)
}

// appendID appends an id as a number if it is one.
func appendID(dst []byte, id string) []byte {
	if isInteger(id) {
		return append(dst, id...)
	}
	return appendString(dst, id)
}

func appendString(dst []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // cannot fail on a string
	return append(dst, quoted...)
}

// appendSeconds writes a time that is not negative so that parseUnits reads it back exactly.
func appendSeconds(dst []byte, d time.Duration) []byte {
	dst = fmt.Appendf(dst, "%d.%09d", int64(d/time.Second), int64(d%time.Second))
	return bytes.TrimSuffix(bytes.TrimRight(dst, "0"), []byte("."))
}
