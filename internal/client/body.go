package client

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	// bodyBudget bounds the memory of rendered bodies that wait to be sent.
	bodyBudget = 16 << 20
	// bytesPerToken is about what a token takes in a body: five digits and a comma.
	bytesPerToken = 6
	// fieldBytes is about what a body holds besides its prompt.
	fieldBytes = 256
)

// bodyBuffers lends the buffers in which bodies are rendered before dispatch, up to bodyBudget.
type bodyBuffers struct {
	pool sync.Pool
	lent atomic.Int64
}

// A body is rendered before its request's clock starts. If a burst of long prompts has used
// up bodyBudget, only its length is measured then, and it is rendered again into the
// connection. That bounds memory without limiting the load.
type body struct {
	writer   *wire.BodyWriter
	content  wire.Body
	length   byteCount
	buffers  *bodyBuffers
	buffer   *bytes.Buffer
	reserved int64
}

func (b *bodyBuffers) prepare(writer *wire.BodyWriter, req *Request, slack int) *body {
	result := &body{writer: writer, content: wire.Body{Model: req.Model, Prompt: req.Prompt, MaxTokens: req.MaxTokens + slack, RequestID: req.RequestID}, buffers: b}
	size := fieldBytes + bytesPerToken*req.PromptTokens
	if b.lent.Add(int64(size)) > bodyBudget {
		b.lent.Add(-int64(size))
		_ = writer.Write(&result.length, result.content) // a byteCount takes all
		return result
	}
	result.buffer, _ = b.pool.Get().(*bytes.Buffer)
	if result.buffer == nil {
		result.buffer = new(bytes.Buffer)
	}
	result.buffer.Reset()
	result.buffer.Grow(size)
	result.reserved = int64(result.buffer.Cap())
	b.lent.Add(result.reserved - int64(size))
	_ = writer.Write(result.buffer, result.content) // a buffer takes all
	result.length = byteCount(result.buffer.Len())
	return result
}

func (b *body) Len() int { return int(b.length) }

func (b *body) Send(w io.Writer) error {
	if b.buffer == nil {
		return b.writer.Write(w, b.content)
	}
	return transport.Bytes(b.buffer.Bytes()).Send(w)
}

// release gives back the buffer. The body can still be written, by rendering it again.
func (b *body) release() {
	if b.buffer != nil {
		b.buffers.pool.Put(b.buffer)
		b.buffers.lent.Add(-b.reserved)
		b.buffer = nil
	}
}

// A byteCount counts what is written to it.
type byteCount int

func (c *byteCount) Write(p []byte) (int, error) {
	*c += byteCount(len(p))
	return len(p), nil
}
