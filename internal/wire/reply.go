package wire

// ReplyOptions say which request a ReplyWriter answers.
type ReplyOptions struct {
	Request *Request
	// ID is the request's X-Request-Id, or one that was made up for it.
	ID    string
	Model string
	// Created is in Unix seconds.
	Created int64
	// PromptIDs are echoed, if the request asks for token ids.
	PromptIDs []uint32
}

// An Output is a stretch of a reply: one step's tokens, or all of them.
type Output struct {
	Text []byte
	IDs  []uint32
	// FinishReason is set in the last Output: FinishLength or FinishStop.
	FinishReason string
	// Usage is the count so far. Only the first and the last Output need it.
	Usage Usage
	// Transfer is the TransferField of an unstreamed answer, or nil.
	Transfer []byte
}

// AppendTransfer appends a comma and the member TransferField.
func (out *Output) AppendTransfer(dst []byte) []byte {
	dst = append(dst, `,"`+TransferField+`":`...)
	if len(out.Transfer) == 0 {
		return append(dst, "null"...)
	}
	return append(dst, out.Transfer...)
}

// A ReplyWriter spells the answer to one request as vLLM does. An event in the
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
