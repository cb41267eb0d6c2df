package formats

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/ingest/traffic"
)

// A claudeTranscript is the replies that one file holds of one agent, in time order.
type claudeTranscript struct {
	claudeAgent
	replies []*claudeReply
	forked  bool
	// hasRows is false if nothing but a result tells of the agent.
	hasRows bool

	// While its file is read: its last row's time, its count of inputs, whether it has just been compacted,
	// and who has asked for its next reply.
	latest    time.Duration
	inputs    int
	compacted bool
	asked     claudeAuthor
}

// A claudeReply is the assistant rows of one request: one for each block of content.
type claudeReply struct {
	claudeBlock
	at                  rows.Position
	start, end          time.Duration
	firstUUID, lastUUID traffic.Name
	// inputs is how many inputs its transcript had at the reply's last block.
	inputs                 int
	newContext, startsTask bool
	// repeated marks a reply whose rows its file holds twice.
	repeated bool

	// original is the reply that plays in place of this one, or itself. call is its last iteration's.
	original *claudeReply
	call     *traffic.Call
}

// A claudeFile joins the rows of one file into transcripts.
type claudeFile struct {
	transcripts map[claudeAgent]*claudeTranscript
	times       map[traffic.Name]time.Duration
	byUUID      map[traffic.Name]*claudeReply
	// latest holds the last reply with some ids. Subagents without an agentId take turns in one transcript.
	latest map[claudeReplyIDs]*claudeReply
}

type claudeReplyIDs struct {
	transcript       *claudeTranscript
	message, request traffic.Name
}

func (d *claudeCode) endFile() {
	f := claudeFile{
		map[claudeAgent]*claudeTranscript{}, make(map[traffic.Name]time.Duration, len(d.rows)),
		map[traffic.Name]*claudeReply{}, map[claudeReplyIDs]*claudeReply{},
	}
	slices.SortStableFunc(d.rows, func(a, b claudeRow) int { return cmp.Compare(a.time, b.time) })
	for i := range d.rows {
		row := &d.rows[i]
		t := f.transcripts[row.agent]
		if t == nil {
			t = &claudeTranscript{claudeAgent: row.agent, latest: row.time}
			f.transcripts[row.agent], d.transcripts = t, append(d.transcripts, t)
		}
		f.add(t, row)
	}
	d.rows = d.rows[:0]
}

func (f *claudeFile) add(t *claudeTranscript, row *claudeRow) {
	_, repeated := f.times[row.uuid]
	if row.uuid != 0 && !repeated {
		f.times[row.uuid] = row.time
	}
	switch first := f.byUUID[row.uuid]; {
	case row.block != nil && repeated && first != nil && first.messageID == row.block.messageID:
		first.updateUsage(row.block)
		first.repeated = true
	case row.block != nil:
		f.addBlock(t, row)
	case repeated:
	case row.isInput:
		t.inputs++
	case row.isBoundary:
		t.compacted = true
	}
	if !repeated {
		t.asked = t.asked.then(row.author)
	}
	t.latest, t.forked = row.time, t.forked || row.forked
	t.hasRows = t.hasRows || row.block == nil || !row.block.isResult
}

func (f *claudeFile) addBlock(t *claudeTranscript, row *claudeRow) {
	ids := claudeReplyIDs{t, row.block.messageID, row.block.requestID}
	r := f.latest[ids]
	if r != nil && !row.block.isResult && r.continuesWith(row.block, t.inputs) {
		r.updateUsage(row.block)
		r.outputBytes, r.endsTurn = r.outputBytes+row.block.outputBytes, row.block.endsTurn
	} else {
		start, known := f.times[row.parentUUID]
		if t.source == inProgress { // those rows name no parent
			start, known = t.latest, true
		}
		if !known || start < row.time-time.Hour {
			start = row.time
		}
		r = &claudeReply{claudeBlock: *row.block, at: row.at, start: start, firstUUID: row.uuid, newContext: t.compacted, startsTask: t.asked != byAgent}
		f.latest[ids], t.replies, t.compacted, t.asked = r, append(t.replies, r), false, byAgent
	}
	r.end, r.lastUUID, r.inputs, f.byUUID[row.uuid] = row.time, row.uuid, t.inputs, r
}

// continuesWith reports whether a block with the reply's ids is a part of it. A gateway
// may give every reply one id, and a tool's result may come between two blocks of one reply.
func (r *claudeReply) continuesWith(next *claudeBlock, inputs int) bool {
	switch {
	case r.finished && next.finished && r.prompt() > 0 && next.prompt() > 0 && r.prompt() != next.prompt():
		return false
	case inputs == r.inputs:
		return true
	case r.endsTurn:
		return false
	case r.prompt() == next.prompt():
		return true
	}
	// A count from the start of a stream may be 0 or a guess.
	return !r.finished && (r.prompt() == 0 || r.requestID != 0 || r.longID && next.finished)
}
