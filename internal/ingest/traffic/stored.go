package traffic

import (
	"cmp"
	"slices"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/wire"
)

// maxMoved bounds the parts that are copied when a history continues under other tools or
// instructions. All parts before those are replaced by a single one of their total size.
const maxMoved = 512

// A storedStep is a request to the Responses API as its server keeps it: a step in a history.
// The prompt of a step is its head, the steps before, and its input.
type storedStep struct {
	response, previous, conversation recording.Hash
	// head ends the tools and instructions, and last the row's own parts. head may be nil.
	head, last *part
	reply      []recording.Part

	call   *Call
	before *storedStep
	// parts are the input and the reply, and bytes is the size of the history up to their end.
	parts []*part
	bytes int
	// ends holds where the history ends behind each head, once a request has gone on from it.
	ends map[*part]*part
}

// storedOf returns nil for a row that has no part in a history.
func (l *Log) storedOf(row *recording.Row, last *part) *storedStep {
	if row.Response == 0 && row.PreviousResponse == 0 && row.Conversation == 0 {
		return nil
	}
	return &storedStep{
		response: row.Response, previous: row.PreviousResponse, conversation: row.Conversation,
		head: l.partNamed(row.HistoryAfter), last: last, reply: row.ReplyParts,
	}
}

// restoreHistories completes the prompts that go on from a stored history. Calls must come in time order.
func (l *Log) restoreHistories(calls []*Call) {
	steps, unknown := map[recording.Hash]*storedStep{}, 0
	for _, c := range calls {
		s := c.hashes.stored
		if s == nil {
			continue
		}
		s.call = c
		if name := cmp.Or(s.previous, s.conversation); name != 0 {
			input := l.inputOf(s)
			if s.before = steps[name]; s.before != nil {
				c.follow(s.before.call)
			} else if s.before = l.unknownHistory(s, name); s.before != nil {
				unknown++
			}
			if s.before != nil {
				c.hashes.prompt = appendParts(l.endOf(s.before, s.head), input)
			}
		}
		for _, name := range []recording.Hash{s.response, s.conversation} {
			steps[name] = s
		}
	}
	l.builder.NoteCount(unknown, "prompts that go on from a stored response which is not in the recording, and so share too little")
}

// follow makes c the next turn of an earlier call's session, unless the client has named another.
func (c *Call) follow(earlier *Call) {
	if c.Session == 0 {
		c.Session, c.ParentSession = earlier.Session, earlier.ParentSession
	}
	if c.Session == earlier.Session {
		c.hashes.follows = earlier
	}
}

// unknownHistory returns a step as long as the usage says that the prompt's missing start is.
// It is nil for a conversation that seems to be new.
func (l *Log) unknownHistory(s *storedStep, name recording.Hash) *storedStep {
	known := 0
	for _, p := range l.partsBetween(nil, s.last) {
		known += p.bytes
	}
	bytes := s.call.Input*bytesPerToken - known
	if s.previous == 0 && bytes < known {
		return nil
	}
	whole := &part{chunks: []recording.Hash{name}, bytes: max(1, bytes), kind: wire.PartResult}
	return &storedStep{parts: []*part{whole}, bytes: whole.bytes, ends: map[*part]*part{}}
}

func (l *Log) inputOf(s *storedStep) []*part { return l.partsBetween(s.head, s.last) }

// partsBetween returns the known parts that follow first, up to last.
func (l *Log) partsBetween(first, last *part) (parts []*part) {
	// A damaged file may lead in a circle.
	for p := last; p != nil && p != first && p.chunks != nil && len(parts) < len(l.parts); p = p.parent {
		parts = append(parts, p)
	}
	slices.Reverse(parts)
	return parts
}

// endOf returns the last part of a prompt that is head followed by the history up to s.
func (l *Log) endOf(s *storedStep, head *part) *part {
	if s.ends == nil {
		var reply []*part
		for _, p := range s.reply {
			reply = append(reply, &part{chunks: p.Chunks, bytes: p.Bytes, kind: p.Kind, call: p.Call})
		}
		s.ends = map[*part]*part{s.head: appendParts(s.call.hashes.prompt, reply)}
		s.parts = append(l.inputOf(s), reply...)
		for _, p := range s.parts {
			s.bytes += p.bytes
		}
		if s.before != nil {
			s.bytes += s.before.bytes
		}
	}
	return s.endBehind(head, maxMoved)
}

func (s *storedStep) endBehind(head *part, mayMove int) *part {
	if s == nil {
		return head
	}
	switch {
	case s.ends[head] != nil:
	case len(s.parts) >= mayMove && s.call != nil:
		s.ends[head] = &part{parent: head, chunks: []recording.Hash{recording.Hash(s.call.Number)}, bytes: s.bytes, kind: wire.PartResult}
	default:
		s.ends[head] = appendParts(s.before.endBehind(head, mayMove-max(1, len(s.parts))), s.parts)
	}
	return s.ends[head]
}

// appendParts returns the last of the copies of some parts that it puts after end.
func appendParts(end *part, parts []*part) *part {
	for _, p := range parts {
		end = &part{parent: end, chunks: p.chunks, bytes: p.bytes, kind: p.kind, call: p.call}
	}
	return end
}
