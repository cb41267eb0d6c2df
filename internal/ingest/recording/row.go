// Package recording is the format of recorded traffic: one JSON row a request,
// with keyed hashes in place of all text.
//
// A row holds only the parts of its prompt that no earlier row has, so a file
// grows with new tokens and not with context. Block ids and sessions are left to
// the reader, since they depend on the chat template and on later requests.
package recording

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"

	"github.com/turnload/turnload/internal/wire"
)

// Version is the format that this package writes.
const Version = 1

// A Row is one request or, if DroppedRows is above 0, only a count of requests
// that could not be recorded. Rows are written as requests end.
type Row struct {
	Version int `json:"recording"`
	// KeyID tells keys apart. Rows under different keys share no hash.
	KeyID Hash `json:"key_id,omitempty"`
	// ID is drawn at random, and tells a row that appears twice from two equal requests. It may be 0.
	ID Hash `json:"row,omitempty"`
	// Start is when the request's body had arrived, or when the first dropped row was lost.
	Start float64 `json:"t_unix"`

	DroppedRows int `json:"dropped_rows,omitempty"`
	// DropCause is one of the Drop constants.
	DropCause string `json:"drop_cause,omitempty"`

	// ServiceS runs from Start to the answer's end. Only a stream has a TTFTS.
	ServiceS float64  `json:"service_s,omitempty"`
	TTFTS    *float64 `json:"ttft_s,omitempty"`
	API      string   `json:"api,omitempty"`
	// Status is 0 if the client left before the answer began.
	Status int `json:"status,omitempty"`
	// Outcome is finished, failed, cut or abandoned, as in the proxy's breakdown.
	Outcome string `json:"outcome,omitempty"`

	// The server's counts are nil where it gave none. InputTokens includes CachedTokens.
	InputTokens  *int `json:"input_tokens,omitempty"`
	CachedTokens *int `json:"cached_tokens,omitempty"`
	OutputTokens *int `json:"output_tokens,omitempty"`
	// OutputBytes is the size of the reply's reasoning, text and calls.
	OutputBytes int `json:"output_bytes,omitempty"`

	// Session and ParentSession are what the client called them, or 0.
	Session       Hash `json:"session,omitempty"`
	ParentSession Hash `json:"parent_session,omitempty"`
	// Model keeps caches apart, and is in no other hash.
	Model Hash `json:"model,omitempty"`

	// The prompt is all that leads up to the part Base of an earlier row, if Base is not 0, and then Parts.
	Base  Hash   `json:"base,omitempty"`
	Parts []Part `json:"parts,omitempty"`

	// Response names the reply if its server may have stored it, and ReplyParts are then its parts.
	Response   Hash   `json:"response,omitempty"`
	ReplyParts []Part `json:"reply_parts,omitempty"`
	// PreviousResponse or Conversation names a history that the server has put into the prompt. It goes
	// after the part HistoryAfter, or first if that is 0. What follows that part becomes history itself.
	PreviousResponse Hash `json:"previous_response,omitempty"`
	Conversation     Hash `json:"conversation,omitempty"`
	HistoryAfter     Hash `json:"history_after,omitempty"`

	// BillingLine is the line that Claude Code puts before its system prompt, which is in no part. It may be 0.
	BillingLine Hash `json:"billing_line,omitempty"`

	// ReplyCalls are the ids of the reply's tool calls; they come back as a Part's Call.
	ReplyCalls []Hash `json:"reply_calls,omitempty"`
	// ReplyLines are the longest lines in the arguments of those calls, and UserLines
	// those of a user message that ends the prompt. A match points from a subagent to its caller.
	ReplyLines []Hash `json:"reply_lines,omitempty"`
	UserLines  []Hash `json:"user_lines,omitempty"`
}

// Why rows were dropped.
const (
	DropUnreadable = "unreadable" // neither the request nor its usage could be read
	DropBacklog    = "backlog"    // the disk took rows more slowly than requests ended
	DropCPU        = "cpu"        // requests ended faster than they were read
	DropWrite      = "write"      // the file could not be written
)

// A Part is a tool's definition, the system prompt, or a message's reasoning,
// text, call or result, in the order of wire.Conversation.Chunks.
type Part struct {
	// ID stands for the prompt up to this part's end, the ids of its calls included.
	// Prompts that differ only in those ids have the same Chunks.
	ID   Hash          `json:"id"`
	Kind wire.PartKind `json:"kind"`
	// Continues marks a further piece of the part before. Long parts are cut up, so
	// that one which grows from request to request is not written whole each time.
	Continues bool `json:"continues,omitempty"`
	// Bytes is the size of all Chunks. Each but the last has wire.ChunkSize.
	Bytes int `json:"bytes"`
	// A chunk's hash covers its kind and its part up to there, and no earlier part.
	Chunks []Hash `json:"chunks"`
	// Call is the id of a call.
	Call Hash `json:"call,omitempty"`
}

// A Hash is a keyed hash. It is written as 16 hex digits.
type Hash uint64

// MarshalText implements encoding.TextMarshaler.
func (h Hash) MarshalText() ([]byte, error) {
	return hex.AppendEncode(nil, binary.BigEndian.AppendUint64(make([]byte, 0, 8), uint64(h))), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hash) UnmarshalText(text []byte) error {
	bytes, err := hex.AppendDecode(make([]byte, 0, 8), text)
	if err != nil || len(bytes) != 8 {
		return fmt.Errorf("%.20q is not a hash of 16 hex digits", text)
	}
	*h = Hash(binary.BigEndian.Uint64(bytes))
	return nil
}
