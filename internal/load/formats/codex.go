package formats

import (
	"cmp"
	"strings"
	"time"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/load/traffic"
)

// A codex decodes the rollouts in ~/.codex/sessions. A file is one thread, and
// each request leaves its usage there after the items of its reply.
type codex struct {
	// calls spans all files, since a fork may copy its parent's usage.
	calls  map[codexUsage]*traffic.Call
	thread codexThread
}

// A codexUsage is a request's counts, and the thread's total up to it.
type codexUsage struct{ input, cached, output, total int }

// A codexThread is where a file stands.
type codexThread struct {
	file                     *string
	session, parent, model   traffic.Name
	named, forked, compacted bool
	// hasRecords is set by a token_usage_record, after which token_count events only repeat.
	hasRecords bool
	lastUsage  codexUsage
	copied     *traffic.Call
	// inputAt is when the next prompt was complete. While replying, start and end bound the reply.
	inputAt, start, end time.Duration
	replying            bool
}

func newCodex() decoder { return &codex{calls: map[codexUsage]*traffic.Call{}} }

func (*codex) finish(*input) error { return nil }

func (d *codex) decode(in *input, rec *record) {
	t := &d.thread
	at := rec.instant("timestamp", time.Second)
	if rec.err != nil {
		return
	}
	if t.file != rec.at.File {
		*t = codexThread{file: rec.at.File, session: traffic.NameOf([]byte(*rec.at.File)), inputAt: at}
	}
	payload := rec.lookup("payload")
	kind, role := string(payload.GetStringBytes("type")), string(payload.GetStringBytes("role"))
	switch string(rec.str("type")) {
	case "session_meta":
		t.readMeta(payload)
	case "turn_context":
		t.model = in.model(payload.GetStringBytes("model"))
	case "compacted":
		t.compacted, t.inputAt, t.replying = true, at, false
	case "response_item":
		switch {
		case kind == "message" && role != "assistant", strings.HasSuffix(kind, "_output"):
			t.inputAt = at
		case !t.replying:
			t.start, t.end, t.replying = t.inputAt, at, true
		default:
			t.end = at
		}
	case "token_usage_record":
		t.hasRecords = true
		d.request(in, rec, at, payload.GetObject("usage"), payload.GetInt("thread_token_usage", "total_tokens"))
	case "event_msg":
		if kind == "task_started" {
			t.inputAt, t.replying = at, false
		}
		if kind == "token_count" && !t.hasRecords {
			d.request(in, rec, at, payload.GetObject("info", "last_token_usage"), payload.GetInt("info", "total_token_usage", "total_tokens"))
		}
	}
}

// readMeta reads a file's first session_meta. A second is that of the thread which it forks.
func (t *codexThread) readMeta(meta *fastjson.Value) {
	if t.named {
		t.forked = true
		return
	}
	t.named, t.forked = true, meta.GetStringBytes("forked_from_id") != nil
	t.session = cmp.Or(traffic.NameOf(meta.GetStringBytes("id")), t.session)
	t.parent = cmp.Or(traffic.NameOf(meta.GetStringBytes("parent_thread_id")),
		traffic.NameOf(meta.GetStringBytes("source", "subagent", "thread_spawn", "parent_thread_id")))
}

// request adds the request whose usage was written at a time, unless that repeats an earlier one.
func (d *codex) request(in *input, rec *record, at time.Duration, usage *fastjson.Object, total int) {
	t, counts := &d.thread, record{object: usage, text: rec.text}
	u := codexUsage{counts.reported("input_tokens"), counts.reported("cached_input_tokens"), counts.reported("output_tokens"), total}
	rec.err = counts.err
	if rec.err != nil || u.input <= 0 || u == t.lastUsage {
		return
	}
	if !t.replying {
		t.start, t.end = t.inputAt, at
	}
	if original := d.calls[u]; original != nil && t.forked {
		t.copied = original
	} else {
		c := in.logs.Add(rec.at)
		c.Start, c.Service, c.Input, c.Cached, c.Output = t.start, between(t.start, t.end), u.input, u.cached, u.output
		c.Session, c.ParentSession, c.Model, c.NewContext, c.Previous = t.session, t.parent, t.model, t.compacted, t.copied
		d.calls[u], t.copied = c, nil
	}
	t.lastUsage, t.inputAt, t.replying, t.compacted = u, max(t.inputAt, t.end), false, false
}
