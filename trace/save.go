package trace

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/load/workload"
)

// Save writes the trace in the native format, in time order, so that the file
// plays as the trace does. A path that ends in .gz or .zst is compressed, and
// "-" is standard output. The file appears whole or not at all.
//
// The result of a Transform cannot be saved.
func (t *Trace) Save(ctx context.Context, path string) error {
	w := workload.Reveal(t)
	if w.Edited {
		return errors.New("a transformed trace cannot be saved")
	}
	return files.Create(ctx, path, func(file io.Writer) error { return writeNative(file, w) })
}

// A request is a turn with its session.
type request struct {
	session *workload.Session
	*workload.Turn
}

// inTimeOrder returns all requests by recorded start, and ties by session.
func inTimeOrder(w *workload.Trace) []request {
	var requests []request
	for session := range w.AllSessions() {
		for i := range session.Turns {
			requests = append(requests, request{session, &session.Turns[i]})
		}
	}
	slices.SortStableFunc(requests, func(a, b request) int { return cmp.Compare(a.Start, b.Start) })
	return requests
}

func writeNative(file io.Writer, w *workload.Trace) error {
	parents := map[*workload.Session]*workload.Session{}
	for session := range w.AllSessions() {
		for _, child := range session.Children {
			parents[child] = session
		}
	}
	var line []byte
	for _, r := range inTimeOrder(w) {
		line = appendRow(line[:0], w, r, parents[r.session])
		if _, err := file.Write(line); err != nil {
			return err
		}
	}
	return nil
}

// appendRow appends a request's line. parent is the session that launched the request's, or nil.
func appendRow(line []byte, w *workload.Trace, r request, parent *workload.Session) []byte {
	key := func(name string) []byte { return append(append(append(line, `,"`...), name...), `":`...) }
	number := func(name string, n int) { line = strconv.AppendInt(key(name), int64(n), 10) }
	seconds := func(name string, d time.Duration) {
		if d != workload.Unknown {
			line = appendSeconds(key(name), d)
		}
	}

	parentChat := noParent
	if r.Parent != workload.None {
		parentChat = r.session.Turns[r.Parent].ChatID
	}
	line = appendID(append(line, `{"chat_id":`...), r.ChatID)
	line = appendID(key("parent_chat_id"), parentChat)
	seconds("timestamp", r.Start)
	number("input_length", r.Input)
	number("output_length", r.Output)
	if r.Type != "" {
		line = appendString(key("type"), r.Type)
	}
	number("turn", r.ID)
	if w.Sessionless {
		line = append(key("standalone"), "true"...)
	} else {
		line = appendString(key("session_id"), r.session.ID)
	}
	seconds("time_to_parent_chat", r.Think)
	seconds("service_time", r.Service)
	if parent != nil {
		line = appendString(key("parent_session_id"), parent.ID)
		line = strconv.AppendBool(key("async"), r.session.Async)
		seconds("session_end", r.session.Finish)
	}
	if r.Prefix != nil {
		number("block_size", w.BlockSize)
		if r.Prefix.Scope != workload.Global {
			line = appendString(key("hash_scope"), w.IDFormat.Scopes[r.Prefix.Scope])
		}
		line = w.IDFormat.AppendJSON(key("hash_ids"), r.Prefix)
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
