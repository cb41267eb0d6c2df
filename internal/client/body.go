package client

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"

	"github.com/turnload/turnload/internal/wire"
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
	length   int
	buffers  *bodyBuffers
	buffer   *bytes.Buffer
	reserved int64
}

func (b *bodyBuffers) prepare(writer *wire.BodyWriter, req *Request, slack int) *body {
	result := &body{writer: writer, content: wire.Body{Prompt: req.Prompt, MaxTokens: req.MaxTokens + slack, RequestID: req.RequestID}, buffers: b}
	size := fieldBytes + bytesPerToken*req.PromptTokens
	dst := io.Discard
	if b.lent.Add(int64(size)) > bodyBudget {
		b.lent.Add(-int64(size))
	} else {
		result.buffer, _ = b.pool.Get().(*bytes.Buffer)
		if result.buffer == nil {
			result.buffer = new(bytes.Buffer)
		}
		result.buffer.Reset()
		result.buffer.Grow(size)
		result.reserved = int64(result.buffer.Cap())
		b.lent.Add(result.reserved - int64(size))
		dst = result.buffer
	}
	length, _ := result.render(dst) // neither writer can fail
	result.length = int(length)
	return result
}

func (b *body) Len() int { return b.length }

func (b *body) WriteTo(w io.Writer) (int64, error) {
	if b.buffer == nil {
		return b.render(w)
	}
	n, err := w.Write(b.buffer.Bytes())
	return int64(n), err
}

func (b *body) render(w io.Writer) (int64, error) {
	counted := &countingWriter{w: w}
	err := b.writer.Write(counted, b.content)
	return counted.n, err
}

// release gives back the buffer. The body can still be written, by rendering it again.
func (b *body) release() {
	if b.buffer != nil {
		b.buffers.pool.Put(b.buffer)
		b.buffers.lent.Add(-b.reserved)
		b.buffer = nil
	}
}

type countingWriter struct {
	w io.Writer
	n int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.n += int64(n)
	return n, err
}
