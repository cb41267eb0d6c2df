package formats

import (
	"cmp"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/ingest/traffic"
)

// A pi decodes the files in ~/.pi/agent/sessions. A file is a header and a tree of entries, in the order of their writing.
type pi struct {
	sessions []*agentSession
	// summaries holds the times of the compactions and branch summaries.
	summaries map[time.Duration]bool

	// The rest is of the file that is being read. branches holds the state after each entry.
	file     *string
	session  *agentSession
	branches map[traffic.Name]piBranch
	latest   piBranch
}

// A piBranch is a reply, and what has happened after it.
type piBranch struct {
	reply            *agentReply
	asked, compacted bool
}

func newPi() decoder { return &pi{summaries: map[time.Duration]bool{}} }

func isPi(rec *record) bool {
	switch string(rec.str("type")) {
	case "session":
		return hasExactly("id", "timestamp", "cwd")(rec)
	case "message": // the header is damaged
		return hasExactly("id", "parentId", "timestamp", "message")(rec)
	}
	return false
}

func (d *pi) decode(in *input, rec *record) {
	kind, id := string(rec.str("type")), traffic.NameOf(rec.str("id"))
	if !rec.has("timestamp") && kind != "message" {
		return
	}
	at := rec.instant("timestamp", time.Millisecond)
	if rec.err != nil {
		return
	}
	if kind == "session" || d.file != rec.at.File {
		d.file, d.branches, d.latest = rec.at.File, map[traffic.Name]piBranch{}, piBranch{}
		d.session = &agentSession{name: cmp.Or(id, nameOf(*rec.at.File)), created: at}
		d.sessions = append(d.sessions, d.session)
	}
	// The first version has no tree. An entry whose parent is damaged is taken to follow the one before, too.
	branch, known := d.branches[traffic.NameOf(rec.str("parentId"))]
	if !known && (rec.lookup("parentId") == nil || rec.has("parentId")) {
		branch = d.latest
	}
	switch kind {
	case "message":
		rec.within("message", func() { branch = d.message(in, rec, d.session, branch, at) })
	case "compaction", "branch_summary":
		branch.compacted = branch.compacted || kind == "compaction"
		d.summaries[at] = true
	}
	if d.latest = branch; id != 0 {
		d.branches[id] = branch
	}
}

// message reads a message of a session. written is when it had ended, or 0 if that is not known.
func (d *pi) message(in *input, rec *record, s *agentSession, branch piBranch, written time.Duration) piBranch {
	switch string(rec.str("role")) {
	case "user":
		branch.asked = true
	case "toolResult":
		if s == d.session {
			rec.within("details", func() { d.subagents(in, rec) })
		}
	case "assistant":
		if r := readPiReply(in, rec, written); rec.err == nil {
			r.previous, r.asked, r.newContext = branch.reply, branch.asked, branch.compacted
			s.replies, branch = append(s.replies, r), piBranch{reply: r}
		}
	}
	return branch
}

// subagents reads the messages that pi's subagent extension keeps in its tool's result.
func (d *pi) subagents(in *input, rec *record) {
	if rec.lookup("results").GetArray() == nil {
		return
	}
	rec.each("results", func() {
		if rec.lookup("messages").GetArray() == nil || !rec.has("agent") {
			return
		}
		s := &agentSession{
			name:   nameOf(*rec.at.File, strconv.Itoa(len(d.sessions))),
			launch: traffic.Launch{Parent: d.session.name}, created: d.session.created,
		}
		d.sessions = append(d.sessions, s)
		var branch piBranch
		rec.each("messages", func() { branch = d.message(in, rec, s, branch, 0) })
	})
}

func readPiReply(in *input, rec *record, written time.Duration) *agentReply {
	stopReason := string(rec.str("stopReason"))
	r := &agentReply{at: rec.at, end: written, failed: stopReason == "error" || stopReason == "aborted", aborted: stopReason == "aborted"}
	r.model, r.response = in.model(rec.str("model")), traffic.NameOf(rec.str("responseId"))
	if r.start = written; rec.has("timestamp") || written == 0 {
		r.start = rec.instant("timestamp", time.Millisecond)
	} else {
		r.end = 0
	}
	rec.within("usage", func() { r.agentUsage = readAgentUsage(rec, rec.reported("cacheRead"), rec.reported("cacheWrite")) })
	for _, block := range rec.lookup("content").GetArray() {
		r.outputBytes += len(block.GetStringBytes("text")) + len(block.GetStringBytes("thinking")) + len(textOf(block.Get("arguments")))
	}
	return r
}

func (d *pi) finish(in *input) error {
	in.NoteCount(len(d.summaries), "summaries whose requests do not play, as pi does not log them")
	sessions := d.sessions
	*d = pi{} // the hash ids, which come next, need the memory
	return in.addAgentSessions(sessions)
}
