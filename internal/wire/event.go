package wire

import "slices"

// The finish reasons of a reply that succeeded. Every API's own are translated to these.
const (
	FinishLength    = "length"
	FinishStop      = "stop"
	FinishToolCalls = "tool_calls"
)

// An Event is one event of a stream, or a whole unstreamed answer. Decoding
// the next one into it reuses its memory.
type Event struct {
	// Token reports generated output: text, reasoning, a tool call or a token
	// id. This is the one test by which a first token is recognized.
	Token bool
	// Done reports a stream's closing event, which does not imply success.
	Done bool
	// Error is the message of an error event.
	Error string

	Text, Reasoning []byte
	Calls           []CallPiece
	IDs             []uint32

	FinishReason string
	Usage        Usage
	// RunningUsage reports that Usage is a count so far, of a reply that is still being generated.
	RunningUsage bool

	// ID is the server's name for the reply, and Prefill and Decode are the
	// workers that a router names in its events. Only Decoder.Parse always sets them.
	ID              []byte
	Prefill, Decode Worker
}

// A Worker is named by an ID that is empty if it is unknown, and a Rank that may be Unreported.
type Worker struct {
	ID   []byte
	Rank int
}

// A CallPiece is what one event holds of a tool call.
type CallPiece struct {
	// Index is the same in all pieces of a call.
	Index               int
	ID, Name, Arguments []byte
}

// AddCall copies a piece of a tool call into the event.
func (e *Event) AddCall(index int, id, name, arguments []byte) {
	e.Calls = slices.Grow(e.Calls, 1)[:len(e.Calls)+1]
	piece := &e.Calls[len(e.Calls)-1]
	piece.Index = index
	piece.ID = append(piece.ID[:0], id...)
	piece.Name = append(piece.Name[:0], name...)
	piece.Arguments = append(piece.Arguments[:0], arguments...)
}

// Size returns the bytes of all that the event holds of a reply.
func (e *Event) Size() int {
	size := len(e.Text) + len(e.Reasoning)
	for _, piece := range e.Calls {
		size += len(piece.Name) + len(piece.Arguments)
	}
	return size
}

func (e *Event) reset() {
	*e = Event{
		Text: e.Text[:0], Reasoning: e.Reasoning[:0], Calls: e.Calls[:0], IDs: e.IDs[:0], Usage: NoUsage(),
		ID: e.ID[:0], Prefill: Worker{e.Prefill.ID[:0], Unreported}, Decode: Worker{e.Decode.ID[:0], Unreported},
	}
}

func (e *Event) hasOutput() bool { return len(e.Text)+len(e.Reasoning)+len(e.Calls)+len(e.IDs) > 0 }

// A ReplyBuilder puts the assistant's message together from the events of a
// stream. The zero value is ready.
type ReplyBuilder struct {
	message Message
	// lastCall is the Index of the message's last call. Servers send one call after the other.
	lastCall int
}

// Add appends an event's output.
func (b *ReplyBuilder) Add(e *Event) {
	m := &b.message
	m.Text = append(m.Text, e.Text...)
	m.Reasoning = append(m.Reasoning, e.Reasoning...)
	for _, piece := range e.Calls {
		if b.startsCall(piece) {
			m.Calls = append(m.Calls, ToolCall{ID: string(piece.ID)})
			b.lastCall = piece.Index
		}
		call := &m.Calls[len(m.Calls)-1]
		if call.Name != string(piece.Name) { // some servers repeat it in every piece
			call.Name += string(piece.Name)
		}
		call.Arguments = append(call.Arguments, piece.Arguments...)
	}
}

func (b *ReplyBuilder) startsCall(piece CallPiece) bool {
	calls := b.message.Calls
	if len(calls) == 0 || piece.Index != b.lastCall {
		return true
	}
	// Some servers give all calls one index.
	return len(piece.ID) > 0 && len(piece.Name) > 0 && string(piece.ID) != calls[len(calls)-1].ID
}

// Message returns the reply so far.
func (b *ReplyBuilder) Message() Message {
	b.message.Role = RoleAssistant
	return b.message
}
