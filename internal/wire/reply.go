package wire

// ReplyOptions say which request a ReplyWriter answers.
type ReplyOptions struct {
	Request *Request
	// ID is the request's X-Request-Id, or one that was made up for it.
	ID    string
	Model string
	// Created is in Unix seconds.
	Created int64
	// PromptIDs are sent back, if the request asks for token ids.
	PromptIDs []uint32
}

// An Output is a part of a reply: one step's tokens, or all of them.
type Output struct {
	// A streamed Output has just one of Reasoning, Text and Call, which come in
	// that order. A reply has at most one call: each Output of it has its ID and
	// Name, and the next piece of its Arguments. Completions have only Text.
	Reasoning, Text []byte
	Call            *ToolCall
	IDs             []uint32
	// FinishReason is set in the last Output: FinishLength, FinishStop or FinishToolCalls.
	FinishReason string
	// Usage is the count so far. Only the first and the last Output need it.
	Usage Usage
	// Transfer is the TransferField of an unstreamed answer, or nil.
	Transfer []byte
}

// Kind returns what a streamed Output holds: PartReasoning, PartText or PartCall.
func (out *Output) Kind() PartKind {
	switch {
	case out.Call != nil:
		return PartCall
	case len(out.Reasoning) > 0:
		return PartReasoning
	}
	return PartText
}

// Piece returns the bytes that a streamed Output adds to the reply.
func (out *Output) Piece() []byte {
	switch out.Kind() {
	case PartCall:
		return out.Call.Arguments
	case PartReasoning:
		return out.Reasoning
	}
	return out.Text
}

// Parts splits an unstreamed Output into at least one Output of a single Kind.
func (out *Output) Parts() (parts []*Output) {
	if len(out.Reasoning) > 0 {
		parts = append(parts, &Output{Reasoning: out.Reasoning})
	}
	if len(out.Text) > 0 || (parts == nil && out.Call == nil) {
		parts = append(parts, &Output{Text: out.Text})
	}
	if out.Call != nil {
		parts = append(parts, &Output{Call: out.Call})
	}
	return parts
}

// AppendTransfer appends a comma and the member TransferField.
func (out *Output) AppendTransfer(dst []byte) []byte {
	dst = append(dst, `,"`+TransferField+`":`...)
	if len(out.Transfer) == 0 {
		return append(dst, "null"...)
	}
	return append(dst, out.Transfer...)
}

// A ReplyWriter formats the answer to one request as vLLM does. An event in the
// middle of a stream costs no allocation.
type ReplyWriter interface {
	// EngineID is what vLLM's scheduler calls the request.
	EngineID() string
	// AppendEvents appends the event of an Output. The first comes after the
	// events that open a stream, and the last before those that close it.
	AppendEvents(dst []byte, out *Output) []byte
	// AppendError appends the events that end a stream which has failed.
	AppendError(dst []byte, status int, message string) []byte
	// Whole returns the unstreamed answer.
	Whole(out *Output) []byte
}

// OpenTypedEvent appends the start of a named event whose data repeats the name as its type.
func OpenTypedEvent(dst []byte, name string) []byte {
	dst = append(append(dst, "event: "...), name...)
	dst = append(append(dst, "\ndata: {\"type\":\""...), name...)
	return append(dst, '"')
}
