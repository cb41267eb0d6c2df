package recording

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

const (
	// maxWritten bounds the parts that an Encoder remembers, at about 100 bytes
	// each. A prompt whose parts are forgotten is written whole once more.
	maxWritten = 1 << 18
	// maxChunks is where a long part is cut.
	maxChunks = 32
	// A shorter line than minLine says too little of where it came from.
	minLine  = 32
	maxLines = 16
	// MaxReplyCalls bounds the tool calls of a reply that a row names.
	MaxReplyCalls = 1024
)

// A Key is the secret under which a recording is hashed.
type Key [32]byte

// An Exchange is a request and its reply, in clear text.
type Exchange struct {
	// Session and ParentSession are empty if the client did not name them.
	Session, ParentSession string
	Model                  string
	// Conversation is nil if the request could not be read.
	Conversation *wire.Conversation
	Reply        wire.Message
	Usage        wire.Usage
	// Stored is the request's, and Response the id under which the server may have stored the reply.
	Stored   wire.Stored
	Response string
}

// An Encoder makes the rows of one file, in the order in which they are to be
// written. It is not safe for concurrent use.
type Encoder struct {
	mac     hash.Hash
	scratch []byte
	written *simplelru.LRU[Hash, struct{}]
}

// NewEncoder returns an encoder that takes nothing to be written yet.
func NewEncoder(key Key) *Encoder {
	written, _ := simplelru.NewLRU[Hash, struct{}](maxWritten, nil) // the size is above 0
	return &Encoder{mac: hmac.New(sha256.New, key[:]), written: written}
}

// KeyID returns the value of every row's field of that name.
func (e *Encoder) KeyID() Hash { return e.hash("key", nil) }

// Forget makes later rows independent of earlier ones, as is needed once one of those is lost.
func (e *Encoder) Forget() { e.written.Purge() }

// Encode returns an exchange's row, but for its times, API, status and outcome.
func (e *Encoder) Encode(x Exchange) Row { return e.encode(x, e.markWritten) }

// EncodeWhole is like Encode, but the row rests on no other and is not taken to be written.
func (e *Encoder) EncodeWhole(x Exchange) Row {
	return e.encode(x, func([]Part) int { return 0 })
}

// Shorten returns what Encode would have in place of a row from EncodeWhole.
func (e *Encoder) Shorten(row Row) Row {
	row.Base, row.Parts = after(row.Parts, e.markWritten(row.Parts))
	return row
}

// markWritten takes a prompt to be written, and returns how many of its parts were so before.
func (e *Encoder) markWritten(parts []Part) (known int) {
	for known = len(parts); known > 0; known-- {
		if _, written := e.written.Get(parts[known-1].ID); written {
			break
		}
	}
	for _, part := range parts[known:] {
		e.written.Add(part.ID, struct{}{})
	}
	return known
}

// after returns the last of some known parts, and those that follow.
func after(parts []Part, known int) (base Hash, rest []Part) {
	if known > 0 {
		base = parts[known-1].ID
	}
	return base, parts[known:]
}

// encode leaves out as many of the prompt's parts as known returns.
func (e *Encoder) encode(x Exchange, known func([]Part) int) Row {
	row := Row{
		Version:       Version,
		KeyID:         e.KeyID(),
		InputTokens:   reported(x.Usage.Prompt),
		CachedTokens:  reported(x.Usage.Cached),
		OutputTokens:  reported(x.Usage.Completion),
		OutputBytes:   len(x.Reply.Reasoning) + len(x.Reply.Text),
		Session:       e.name("session", x.Session),
		ParentSession: e.name("session", x.ParentSession),
		Model:         e.name("model", x.Model),

		Response:         e.name("response", x.Response),
		PreviousResponse: e.name("response", x.Stored.PreviousResponse),
		Conversation:     e.name("conversation", x.Stored.Conversation),
	}
	for i, call := range x.Reply.Calls {
		row.OutputBytes += len(call.Name) + len(call.Arguments)
		if i >= MaxReplyCalls {
			continue
		}
		if call.ID != "" {
			row.ReplyCalls = append(row.ReplyCalls, e.name("call", call.ID))
		}
		if !wire.TooManyValues(call.Arguments) {
			arguments, _ := fastjson.ParseBytes(call.Arguments) // broken ones start no subagent
			row.ReplyLines = append(row.ReplyLines, e.longestLines(appendStrings(nil, arguments), maxLines)...)
		}
	}
	if x.Conversation == nil {
		return row
	}
	parts, pieces := e.parts(x.Conversation)
	skipped := known(parts)
	e.addChunks(parts[skipped:], pieces[skipped:])
	row.Base, row.Parts = after(parts, skipped)
	if x.Response != "" || x.Stored.Continues() {
		row.HistoryAfter, _ = after(parts, beforeHistory(pieces, x.Stored))
	}
	if (x.Response != "" || x.Stored.Conversation != "") && row.OutputBytes > 0 {
		x.Reply.Role, x.Reply.Calls = wire.RoleAssistant, x.Reply.Calls[:min(len(x.Reply.Calls), MaxReplyCalls)]
		row.ReplyParts, pieces = e.parts(&wire.Conversation{Messages: []wire.Message{x.Reply}})
		e.addChunks(row.ReplyParts, pieces)
	}
	row.BillingLine = e.name("billing", string(x.Conversation.BillingLine))
	if messages := x.Conversation.Messages; len(messages) > 0 && messages[len(messages)-1].Role == wire.RoleUser {
		// An agent wraps the task in long lines of its own.
		row.UserLines = e.longestLines([][]byte{messages[len(messages)-1].Content()}, 2*maxLines)
	}
	return row
}

// reported leaves out a count that no trace can hold.
func reported(count int) *int {
	if count < 0 || count > workload.MaxTokens {
		return nil
	}
	return &count
}

// beforeHistory counts the pieces that hold for one request only: its tools and its instructions.
func beforeHistory(pieces [][]wire.Chunk, stored wire.Stored) (count int) {
	for _, chunks := range pieces {
		if !stored.PrecedesHistory(chunks[0]) {
			break
		}
		count++
	}
	return count
}

// parts returns a prompt's parts without their chunks, whose hashing costs the most, and those chunks.
func (e *Encoder) parts(c *wire.Conversation) (parts []Part, pieces [][]wire.Chunk) {
	pieces = cutParts(c.Chunks())
	parts = make([]Part, len(pieces))
	var id Hash
	message, calls := wire.Preamble, 0
	for i, chunks := range pieces {
		first := chunks[0]
		if first.Message != message {
			message, calls = first.Message, 0
		}
		part := Part{Kind: first.Kind, Continues: !first.First}
		if first.Kind == wire.PartCall && first.First {
			part.Call = e.name("call", c.Messages[message].Calls[calls].ID)
			calls++
		}
		id = e.hashNumbers("part", uint64(id), chunks[len(chunks)-1].Hash, uint64(part.Call))
		part.ID = id
		parts[i] = part
	}
	return parts, pieces
}

func (e *Encoder) addChunks(parts []Part, pieces [][]wire.Chunk) {
	for i, chunks := range pieces {
		parts[i].Chunks = make([]Hash, len(chunks))
		for j, chunk := range chunks {
			parts[i].Bytes += chunk.Size
			parts[i].Chunks[j] = e.hashNumbers("chunk", chunk.Hash)
		}
	}
}

// cutParts groups chunks by their part, with at most maxChunks in a group.
func cutParts(chunks []wire.Chunk) (pieces [][]wire.Chunk) {
	start := 0
	for end := 1; end <= len(chunks); end++ {
		if end == len(chunks) || chunks[end].First || end-start == maxChunks {
			pieces = append(pieces, chunks[start:end])
			start = end
		}
	}
	return pieces
}

// appendStrings appends every string within a JSON value, which may be nil.
func appendStrings(texts [][]byte, value *fastjson.Value) [][]byte {
	for _, element := range value.GetArray() {
		texts = appendStrings(texts, element)
	}
	value.GetObject().Visit(func(_ []byte, member *fastjson.Value) { texts = appendStrings(texts, member) })
	if text := value.GetStringBytes(); len(text) > 0 {
		texts = append(texts, text)
	}
	return texts
}

func (e *Encoder) longestLines(texts [][]byte, most int) (hashes []Hash) {
	var lines [][]byte
	for _, text := range texts {
		for line := range bytes.Lines(text) {
			line = bytes.TrimPrefix(bytes.TrimSpace(line), []byte("Task: ")) // pi puts that before a subagent's prompt
			if len(line) >= minLine {
				lines = append(lines, line)
			}
		}
	}
	slices.SortFunc(lines, func(a, b []byte) int { return cmp.Or(len(b)-len(a), bytes.Compare(a, b)) })
	lines = slices.CompactFunc(lines, bytes.Equal)
	for _, line := range lines[:min(most, len(lines))] {
		hashes = append(hashes, e.hash("line", line))
	}
	return hashes
}

// name returns 0 for an empty name.
func (e *Encoder) name(purpose, name string) Hash {
	if name == "" {
		return 0
	}
	return e.hash(purpose, []byte(name))
}

func (e *Encoder) hashNumbers(purpose string, numbers ...uint64) Hash {
	data := make([]byte, 0, 24)
	for _, number := range numbers {
		data = binary.BigEndian.AppendUint64(data, number)
	}
	return e.hash(purpose, data)
}

// hash is HMAC-SHA-256, cut to 64 bits. The purpose keeps equal data in different fields apart.
func (e *Encoder) hash(purpose string, data []byte) Hash {
	e.scratch = append(append(e.scratch[:0], purpose...), 0)
	e.mac.Reset()
	e.mac.Write(e.scratch)
	e.mac.Write(data)
	e.scratch = e.mac.Sum(e.scratch[:0])
	return Hash(binary.BigEndian.Uint64(e.scratch))
}
