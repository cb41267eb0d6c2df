package formats

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

// An openCode decodes OpenCode's sessions, messages and parts. They come in any order and name each other by id,
// whether from its database, from the JSON files that it kept before, or from 'opencode export'.
type openCode struct {
	sessions map[traffic.Name]*agentSession
	messages map[traffic.Name]*openCodeMessage
}

type openCodeMessage struct {
	id                 string
	at                 rows.Position
	session, model     traffic.Name
	created, completed time.Duration
	// byAssistant is false of a user's message, and of one whose parts alone have been read.
	byAssistant, isSummary, failed, aborted bool
	tokens                                  agentUsage
	parts                                   []openCodePart
}

type openCodePart struct {
	id   string
	kind openCodePartKind
	// generated is when the model had written the part, and done when its tool had run. Each may be 0.
	generated, done time.Duration
	tokens          agentUsage
}

type openCodePartKind uint8

const (
	// partTyped is what a person wrote or attached, if it is in a user's message.
	partTyped openCodePartKind = iota
	partOther
	partTool
	partStepFinish
	// partOverflow orders a compaction after which OpenCode repeats the user's message.
	partOverflow
)

func newOpenCode() decoder {
	return &openCode{sessions: map[traffic.Name]*agentSession{}, messages: map[traffic.Name]*openCodeMessage{}}
}

func isOpenCode(rec *record) bool {
	id := rec.str("id")
	return bytes.HasPrefix(rec.lookup("info").GetStringBytes("id"), []byte("ses_")) && rec.lookup("messages") != nil ||
		bytes.HasPrefix(id, []byte("ses_")) && hasExactly("projectID", "time")(rec) ||
		hasExactly("id", "sessionID", "role", "time")(rec) || hasExactly("id", "sessionID", "messageID", "type")(rec)
}

func (d *openCode) decode(in *input, rec *record) {
	switch {
	case rec.lookup("info") != nil: // an export, or one of its messages
		rec.within("info", func() { d.decode(in, rec) })
		if key := rec.firstKey("messages", "parts"); key != "" {
			rec.each(key, func() { d.decode(in, rec) })
		}
	case rec.has("messageID"):
		d.readPart(rec)
	case rec.has("role"):
		d.readMessage(in, rec)
	case rec.has("id"):
		s := d.session(traffic.NameOf(rec.str("id")))
		s.launch.Parent, s.created = traffic.NameOf(rec.str("parentID")), openCodeTime(rec, "created")
	}
}

func (d *openCode) session(name traffic.Name) *agentSession {
	if d.sessions[name] == nil {
		d.sessions[name] = &agentSession{name: name}
	}
	return d.sessions[name]
}

func (d *openCode) message(id []byte) *openCodeMessage {
	name := traffic.NameOf(id)
	if d.messages[name] == nil {
		d.messages[name] = &openCodeMessage{id: string(id)}
	}
	return d.messages[name]
}

// openCodeTime returns one of a record's times, or 0.
func openCodeTime(rec *record, key string) (at time.Duration) {
	rec.within("time", func() {
		if rec.has(key) {
			at = rec.instant(key, time.Millisecond)
		}
	})
	return at
}

func (d *openCode) readMessage(in *input, rec *record) {
	m := d.message(rec.str("id"))
	read := openCodeMessage{
		id: m.id, parts: m.parts, at: rec.at, session: traffic.NameOf(rec.required("sessionID")),
		created: openCodeTime(rec, "created"), completed: openCodeTime(rec, "completed"),
		byAssistant: string(rec.str("role")) == "assistant", isSummary: rec.lookup("summary").GetBool(), failed: rec.lookup("error").GetObject() != nil,
		aborted: string(rec.lookup("error").GetStringBytes("name")) == "MessageAbortedError",
	}
	if read.created == 0 {
		rec.fail("time.created", "%w", errMissing)
	}
	if read.byAssistant {
		read.model, read.tokens = in.model(rec.str("modelID")), readOpenCodeTokens(rec)
	}
	// An export or a backup may have caught the message before its end.
	if rec.err == nil && read.completed >= m.completed {
		*m = read
	}
}

func readOpenCodeTokens(rec *record) (u agentUsage) {
	rec.within("tokens", func() {
		read, written := wire.Unreported, wire.Unreported
		rec.within("cache", func() { read, written = rec.reported("read"), rec.reported("write") })
		u = readAgentUsage(rec, read, written)
		// The output count now leaves the reasoning out. It did not in the versions that wrote no total, nor in some that did.
		if reasoning := rec.reported("reasoning"); reasoning > 0 && (rec.reported("total") > u.input+u.output || reasoning > u.output) {
			u.output = min(max(0, u.output)+reasoning, workload.MaxTokens)
		}
	})
	return u
}

func (d *openCode) readPart(rec *record) {
	p := openCodePart{id: rec.id("id"), kind: partOther}
	switch string(rec.str("type")) {
	case "text", "reasoning", "file", "subtask":
		if p.generated = openCodeTime(rec, "end"); !rec.lookup("synthetic").GetBool() && !rec.lookup("ignored").GetBool() {
			p.kind = partTyped
		}
	case "compaction":
		if rec.lookup("overflow").GetBool() {
			p.kind = partOverflow
		} else if rec.has("auto") && !rec.flag("auto") {
			p.kind = partTyped
		}
	case "tool":
		rec.within("state", func() {
			p.kind, p.generated, p.done = partTool, openCodeTime(rec, "start"), openCodeTime(rec, "end")
			if metadata := rec.lookup("metadata"); metadata.GetBool("background") && metadata.Exists("sessionId") {
				d.session(traffic.NameOf(metadata.GetStringBytes("sessionId"))).launch.Async = true
			}
		})
	case "step-finish":
		p.kind, p.tokens = partStepFinish, readOpenCodeTokens(rec)
	case "step-start":
	default:
		return
	}
	if rec.err == nil {
		m := d.message(rec.str("messageID"))
		m.parts = append(m.parts, p)
	}
}

func (d *openCode) finish(in *input) error {
	bySession := map[traffic.Name][]*openCodeMessage{}
	for _, m := range d.messages {
		if m.session != 0 {
			bySession[m.session] = append(bySession[m.session], m)
		}
	}
	for name, messages := range bySession {
		slices.SortFunc(messages, func(a, b *openCodeMessage) int {
			return cmp.Or(cmp.Compare(a.created, b.created), strings.Compare(a.id, b.id))
		})
		d.session(name).replies = openCodeReplies(messages)
	}
	sessions := slices.Collect(maps.Values(d.sessions))
	*d = openCode{} // the hash ids, which come next, need the memory
	return in.addAgentSessions(sessions)
}

// openCodeReplies returns the requests in a session's messages.
func openCodeReplies(messages []*openCodeMessage) (replies []*agentReply) {
	var previous *agentReply
	var asked, overflowed, compacted bool
	for _, m := range messages {
		if !m.byAssistant {
			asked, overflowed = asked || m.has(partTyped) && !overflowed, m.has(partOverflow)
			continue
		}
		for _, r := range m.steps() {
			// The request for a summary has a system prompt of its own.
			r.previous, r.asked, r.summarizes, r.newContext = previous, asked, m.isSummary, compacted || m.isSummary
			replies, previous, asked, compacted = append(replies, r), r, false, m.isSummary
		}
		overflowed = overflowed && !m.failed
	}
	return replies
}

func (m *openCodeMessage) has(kind openCodePartKind) bool {
	return slices.ContainsFunc(m.parts, func(p openCodePart) bool { return p.kind == kind })
}

// steps returns an assistant message's requests. It now has one, where early versions had a whole tool loop.
// The message is completed only when its tools have run, so a request ends with the last part that the model wrote.
func (m *openCodeMessage) steps() (replies []*agentReply) {
	slices.SortFunc(m.parts, func(a, b openCodePart) int { return cmp.Or(strings.Compare(a.id, b.id), cmp.Compare(b.done, a.done)) })
	start, generated, done := m.created, time.Duration(0), time.Duration(0)
	add := func(tokens agentUsage) {
		replies = append(replies, &agentReply{agentRequest: agentRequest{agentUsage: tokens, start: start, model: m.model}, at: m.at, end: generated, failed: m.failed, aborted: m.aborted})
		start, generated = max(start, generated, done), 0
	}
	for _, p := range slices.CompactFunc(m.parts, func(a, b openCodePart) bool { return a.id == b.id }) {
		if generated, done = max(generated, p.generated), max(done, p.done); p.kind == partStepFinish {
			add(p.tokens)
		}
	}
	// A command that the user ran has a message too, with nothing but its tool.
	if ranCommand := len(m.parts) == 1 && m.has(partTool) && m.tokens.input == 0; len(replies) == 0 && !ranCommand {
		add(m.tokens)
	}
	if len(replies) == 1 && replies[0].end == 0 && m.has(partStepFinish) { // the model wrote nothing, so no tool ran
		replies[0].end = m.completed
	}
	return replies
}
