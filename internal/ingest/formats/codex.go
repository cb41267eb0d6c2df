package formats

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/ingest/traffic"
)

// A codex decodes the rollouts in ~/.codex/sessions. A file is one thread, and
// each request leaves its usage there after the items of its reply. Which of
// them a fork has only copied is settled once all files are read.
type codex struct {
	threads []*codexThread
	codexCursor
}

type codexThread struct {
	session, parent traffic.Name
	// forkOf holds the threads whose history this one may start with.
	forkOf   []traffic.Name
	created  time.Duration
	requests []codexRequest
}

// A codexRequest is a reply. Its usage is zero if none was written.
type codexRequest struct {
	at rows.Position
	codexUsage
	model traffic.Name
	// A record names its response, and the thread that made it.
	response, maker traffic.Name
	// written is the time of the usage, which may be after the tools have run.
	start, end, written                time.Duration
	newContext, startsTask, summarizes bool
}

// A codexUsage is a request's counts, and the thread's total up to it, or 0.
type codexUsage struct {
	codexCounts
	total int
}

type codexCounts struct{ input, cached, output int }

// A codexCursor is the state of the thread that is being read.
type codexCursor struct {
	file             *string
	thread           *codexThread
	model            traffic.Name
	named, compacted bool
	// seen holds the usages so far, and unpaired the counts of the records that no token_count has repeated yet.
	seen     map[codexUsage]bool
	unpaired map[codexCounts]bool
	// inputAt is when the next prompt was complete. While replying, start and end bound the reply.
	inputAt, start, end, latest time.Duration
	replying                    bool
	// asked is set from a user's message to the next reply, and hasUsage once the turn has a usage.
	asked, hasUsage bool
	// prompted is set from a person's message to the request that carries it, and replyIsPrompted during that.
	// Codex writes user messages too, but only a person's gets an event.
	prompted, replyIsPrompted bool
}

func (d *codex) decode(in *input, rec *record) {
	at := rec.instant("timestamp", time.Second)
	if rec.err != nil {
		return
	}
	payload := rec.lookup("payload")
	rowType, kind := string(rec.str("type")), string(payload.GetStringBytes("type"))
	if d.file != rec.at.File || rowType == "session_meta" && d.opensAnother(traffic.NameOf(payload.GetStringBytes("id")), at) {
		d.startThread(rec.at.File, at)
	}
	d.latest = at
	switch rowType {
	case "session_meta":
		d.readMeta(payload)
	case "turn_context":
		d.model = in.model(payload.GetStringBytes("model"))
	case "compacted":
		if requests := d.thread.requests; d.hasUsage && !d.replying && at-requests[len(requests)-1].written < slowestCopy {
			requests[len(requests)-1].summarizes = true
		}
		d.endTurn(at)
		d.compacted = true
	case "response_item":
		d.item(kind, string(payload.GetStringBytes("role")), at)
	case "token_usage_record":
		d.usageRecord(rec, payload, at)
	case "event_msg":
		switch kind {
		case "turn_aborted":
			d.hasUsage = false
			d.endTurn(at)
		case "task_started":
			d.endTurn(at)
		case "user_message":
			d.prompted = true
		case "item_completed":
			d.prompted = d.prompted || string(payload.GetStringBytes("item", "type")) == "UserMessage"
		case "token_count":
			d.tokenCount(rec, payload.Get("info"), at)
		}
	}
}

// opensAnother reports whether a session_meta starts another thread, as in concatenated files.
// It does not if it is part of a fork's copied history, or if the thread writes it again.
func (c *codexCursor) opensAnother(id traffic.Name, at time.Duration) bool {
	t := c.thread
	related := id == t.session || slices.Contains(t.forkOf, id)
	return len(t.requests) > 0 && (!related || at < c.latest)
}

func (d *codex) startThread(file *string, at time.Duration) {
	d.endTurn(at)
	t := &codexThread{session: traffic.NameOf([]byte(*file)), created: at}
	d.threads = append(d.threads, t)
	d.codexCursor = codexCursor{file: file, thread: t, inputAt: at, seen: map[codexUsage]bool{}, unpaired: map[codexCounts]bool{}}
}

// readMeta reads a session_meta. Those after the first come with a copied history.
func (c *codexCursor) readMeta(meta *fastjson.Value) {
	t, id := c.thread, traffic.NameOf(meta.GetStringBytes("id"))
	switch {
	case !c.named:
		c.named, t.session = true, cmp.Or(id, t.session)
		t.parent = cmp.Or(traffic.NameOf(meta.GetStringBytes("parent_thread_id")),
			traffic.NameOf(meta.GetStringBytes("source", "subagent", "thread_spawn", "parent_thread_id")))
	case len(t.requests) == 0:
		t.addAncestor(id)
	}
	t.addAncestor(traffic.NameOf(meta.GetStringBytes("forked_from_id")))
}

func (t *codexThread) addAncestor(id traffic.Name) {
	if id != 0 && len(t.forkOf) < rows.MaxNesting && !slices.Contains(t.forkOf, id) {
		t.forkOf = append(t.forkOf, id)
	}
}

// item reads an item of a prompt or of a reply.
func (c *codexCursor) item(kind, role string, at time.Duration) {
	switch {
	case kind == "message" && role != "assistant", kind == "agent_message", strings.HasSuffix(kind, "_output"):
		c.inputAt, c.asked = at, c.asked || role == "user"
	case kind == "ghost_snapshot": // Codex's own, of the working tree
	case c.asked:
		c.endTurn(c.inputAt)
		fallthrough
	case !c.replying:
		c.startReply(at)
	default:
		c.end = at
	}
}

func (c *codexCursor) startReply(at time.Duration) {
	c.start, c.end, c.replying = c.inputAt, at, true
	c.replyIsPrompted, c.prompted = c.replyIsPrompted || c.prompted, false
}

// endTurn keeps a reply that will get no usage, so that it can be counted.
func (c *codexCursor) endTurn(at time.Duration) {
	if c.replying && !c.hasUsage {
		c.thread.requests = append(c.thread.requests, codexRequest{start: c.start, end: c.end, written: c.end})
	}
	c.inputAt, c.replying, c.asked, c.hasUsage = at, false, false, false
}

func readCodexUsage(rec *record, usage *fastjson.Object, total int) (u codexUsage, ok bool) {
	counts := record{object: usage, text: rec.text}
	u = codexUsage{codexCounts{counts.reported("input_tokens"), counts.reported("cached_input_tokens"), counts.reported("output_tokens")}, total}
	rec.err = counts.err
	// After a compaction, Codex writes its own estimate of the context with counts of 0.
	return u, rec.err == nil && u.input > 0
}

func (c *codexCursor) usageRecord(rec *record, payload *fastjson.Value, at time.Duration) {
	u, ok := readCodexUsage(rec, payload.GetObject("usage"), payload.GetInt("thread_token_usage", "total_tokens"))
	if ok && !c.repeats(u) {
		r := c.addRequest(rec.at, u, at)
		r.response, r.maker = traffic.NameOf(payload.GetStringBytes("response_id")), traffic.NameOf(payload.GetStringBytes("thread_id"))
		c.unpaired[u.codexCounts] = true
	}
}

// tokenCount reads the usage of a version that writes no records. The others
// write both, and one thread may have been resumed under either.
func (c *codexCursor) tokenCount(rec *record, info *fastjson.Value, at time.Duration) {
	u, ok := readCodexUsage(rec, info.GetObject("last_token_usage"), info.GetInt("total_token_usage", "total_tokens"))
	switch {
	case !ok:
	case c.unpaired[u.codexCounts]: // their totals may differ, as only a record's includes compactions
		delete(c.unpaired, u.codexCounts)
		c.seen[u] = true
	case !c.repeats(u):
		c.addRequest(rec.at, u, at)
	}
}

// repeats reports whether a usage has been written before, as it is whenever the rate limits change.
// Two requests may have equal counts, but not equal totals, and each has a reply.
func (c *codexCursor) repeats(u codexUsage) bool {
	if u.total > 0 && c.seen[u] {
		return true
	}
	if c.replying || len(c.thread.requests) == 0 {
		return false
	}
	last := c.thread.requests[len(c.thread.requests)-1]
	return last.codexCounts == u.codexCounts && min(last.total, u.total) == 0
}

func (c *codexCursor) addRequest(position rows.Position, u codexUsage, at time.Duration) *codexRequest {
	if !c.replying {
		c.startReply(at)
	}
	t := c.thread
	t.requests = append(t.requests, codexRequest{
		at: position, codexUsage: u, model: c.model, start: c.start, end: c.end, written: at, newContext: c.compacted, startsTask: c.replyIsPrompted,
	})
	c.seen[u], c.inputAt = true, max(c.inputAt, c.end)
	c.replying, c.compacted, c.replyIsPrompted, c.hasUsage = false, false, false, true
	return &t.requests[len(t.requests)-1]
}
