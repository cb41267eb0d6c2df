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

	"github.com/turnload/turnload/internal/load/workload"
	"github.com/turnload/turnload/internal/wire"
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
func (e *Encoder) Encode(x Exchange) Row {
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
	row.Base, row.Parts = e.newParts(x.Conversation)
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

// newParts returns the last part of a prompt that has been written, and those after it.
func (e *Encoder) newParts(c *wire.Conversation) (base Hash, parts []Part) {
	pieces := cutParts(c.Chunks())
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

	known := len(parts)
	for ; known > 0; known-- {
		if _, written := e.written.Get(parts[known-1].ID); written {
			base = parts[known-1].ID
			break
		}
	}
	for i := known; i < len(parts); i++ {
		for _, chunk := range pieces[i] {
			parts[i].Bytes += chunk.Size
			parts[i].Chunks = append(parts[i].Chunks, e.hashNumbers("chunk", chunk.Hash))
		}
		e.written.Add(parts[i].ID, struct{}{})
	}
	return base, parts[known:]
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
			line = bytes.TrimSpace(line)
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
