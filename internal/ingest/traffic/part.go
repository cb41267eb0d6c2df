package traffic

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/wire"
)

// A part is a recording.Part, and stands for the prompt that ends with it.
type part struct {
	parent *part
	// chunks is nil while rows have only named the part as their base.
	chunks []recording.Hash
	bytes  int
	kind   wire.PartKind
	call   recording.Hash
	// unanswered marks the prompt of a request that got no token.
	unanswered bool

	// The rest is set by measure.
	measured bool
	// preamble is the last of the tools and the leading system messages, which
	// servers join into one system prompt. tools is the last of the tools.
	preamble, tools *part
	// inlineSystem is the last system message that follows the preamble.
	inlineSystem *part
	// reply is the last part that the assistant wrote.
	reply *part
	// messages hashes the messages up to here, without reasoning and call ids,
	// and opening the first of them.
	messages, opening uint64
	// total is the prompt's bytes. Of those, reasoning is the assistant's, and
	// oldReasoning what precedes the last user message.
	total, reasoning, oldReasoning int

	rendering rendering
}

func (p *part) inPreamble() bool { return p.preamble == p }

// agent returns what tells one kind of agent from another.
func (p *part) agent() *part { return cmp.Or(p.tools, p.preamble) }

func (p *part) byAssistant() bool {
	return p.kind == wire.PartReasoning || p.kind == wire.PartText || p.kind == wire.PartCall
}

func (p *part) lastChunk() uint64 { return uint64(p.chunks[len(p.chunks)-1]) }

// partNamed returns nil for the id 0. Files may come in any order, so a
// row may name a part before the row that holds it has been read.
func (l *Log) partNamed(id recording.Hash) *part {
	if id != 0 && l.parts[id] == nil {
		l.parts[id] = new(part)
	}
	return l.parts[id]
}

// addParts returns the last part of a row's prompt.
func (l *Log) addParts(row *recording.Row) *part {
	last := l.partNamed(row.Base)
	for _, written := range row.Parts {
		p := l.partNamed(written.ID)
		if p.chunks == nil {
			p.parent, p.chunks, p.bytes, p.kind, p.call = last, written.Chunks, written.Bytes, written.Kind, written.Call
		}
		last = p
	}
	return last
}

// measureParts derives what follows from each part's ancestors.
func (l *Log) measureParts(calls []*Call) {
	var unmeasured []*part
	missing := 0
	measure := func(p *part, input int) {
		unmeasured = unmeasured[:0]
		known := 0
		for ; p != nil && !p.measured; p = p.parent {
			p.measured, known = true, known+p.bytes
			unmeasured = append(unmeasured, p)
		}
		if len(unmeasured) == 0 {
			return
		}
		first := unmeasured[len(unmeasured)-1]
		if slices.Contains(unmeasured, p) { // a damaged file leads in a circle
			first.parent = nil
		}
		if first.chunks == nil {
			missing++
			first.chunks, first.kind = []recording.Hash{recording.Hash(missing)}, wire.PartResult
			first.bytes = max(1, input*bytesPerToken-known)
		}
		for _, p := range slices.Backward(unmeasured) {
			p.measure()
		}
	}
	for _, c := range calls {
		measure(c.hashes.prompt, c.Input)
	}
	l.builder.NoteCount(missing, "prompts that build on a row which is missing, and so share too little")
	for _, f := range l.failures {
		measure(f.prompt, 0)
	}
}

func (p *part) measure() {
	before := cmp.Or(p.parent, &part{})
	p.preamble, p.tools, p.reply, p.messages, p.opening = before.preamble, before.tools, before.reply, before.messages, before.opening
	p.total, p.reasoning, p.oldReasoning = before.total+p.bytes, before.reasoning, before.oldReasoning

	followsPreamble := p.parent == nil || before.inPreamble()
	switch {
	case followsPreamble && (p.kind == wire.PartTool || p.kind == wire.PartSystem):
		p.preamble = p
	case p.kind == wire.PartReasoning:
		p.reasoning += p.bytes
	default:
		p.messages = mix(p.messages, p.lastChunk())
		p.opening = cmp.Or(p.opening, p.messages)
	}
	if p.kind == wire.PartUser {
		p.oldReasoning = p.reasoning
	}
	p.inlineSystem = before.inlineSystem
	if p.kind == wire.PartSystem && !p.inPreamble() {
		p.inlineSystem = p
	}
	if p.kind == wire.PartTool {
		p.tools = p
	}
	if p.byAssistant() {
		p.reply = p
	}
}

func mix(a, b uint64) uint64 {
	var pair [16]byte
	binary.LittleEndian.PutUint64(pair[:8], a)
	binary.LittleEndian.PutUint64(pair[8:], b)
	return xxhash.Sum64(pair[:])
}

// A repeatedReply is the last reply as a prompt repeats it.
type repeatedReply struct {
	// before is the end of what came before the reply, or nil.
	before *part
	calls  []recording.Hash
	bytes  int
}

// lastReply returns the last assistant message of the prompt that p ends.
func (p *part) lastReply() (reply repeatedReply) {
	for reply.before = p.reply; reply.before != nil && reply.before.byAssistant(); reply.before = reply.before.parent {
		reply.bytes += reply.before.bytes
		if reply.before.call != 0 {
			reply.calls = append(reply.calls, reply.before.call)
		}
	}
	return reply
}
