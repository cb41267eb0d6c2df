package serve

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// A body must arrive within uploadTime, without a pause of defaultStallTime.
	uploadTime       = 5 * time.Minute
	defaultStallTime = 30 * time.Second
	// chunked is the length of a body that does not declare one.
	chunked = -1
)

// ErrBodyMemoryFull reports that the bodies of other requests fill the server's BodyMemory.
var ErrBodyMemoryFull = errors.New("turnload holds as many bytes of bodies as it may; try again, or give proxy or record more --body-memory")

// hideBody keeps fasthttp from reading a body; see conn.
func hideBody(header *fasthttp.RequestHeader) fasthttp.RequestConfig {
	header.SetContentLength(0)
	if !header.IsHTTP11() {
		header.Del(fasthttp.HeaderExpect) // HTTP/1.0 has no interim answers
	}
	return fasthttp.RequestConfig{}
}

// declaredLength reads the body's length from the raw header, since hideBody has
// zeroed it. fasthttp has validated it.
func declaredLength(header *fasthttp.RequestHeader) (length int) {
	if raw := header.RawHeaders(); bytes.Contains(raw, []byte("\n ")) || bytes.Contains(raw, []byte("\n\t")) {
		// AllInOrder joins a folded field in place, and the handler's own call would read it garbled.
		original := header
		header = new(fasthttp.RequestHeader)
		original.CopyTo(header)
	}
	for name, value := range header.AllInOrder() {
		switch string(name) {
		case fasthttp.HeaderContentLength:
			length, _ = strconv.Atoi(string(value))
		case fasthttp.HeaderTransferEncoding:
			if bytes.EqualFold(value, []byte("chunked")) {
				return chunked
			}
		}
	}
	return length
}

// An upload reads a connection, and fails when its sender is too slow.
type upload struct {
	conn      *conn
	stallTime time.Duration
	end       time.Time
	err       error // of the last read, which the reader of chunks hides
}

func (u *upload) Read(p []byte) (n int, err error) {
	if len(u.conn.readAhead) == 0 {
		_ = u.conn.SetReadDeadline(time.Now().Add(min(u.stallTime, time.Until(u.end)))) // on a closed connection the read fails too
	}
	n, u.err = u.conn.readRaw(p)
	return n, u.err
}

// readBody reads the request's body into a buffer that grows as the bytes come.
func (s *Server) readBody(call *Call) error {
	source := upload{conn: call.conn, stallTime: s.stallTime, end: time.Now().Add(uploadTime)}
	switch length := declaredLength(&call.Request.Header); {
	case length > s.MaxBody:
		return fasthttp.ErrBodyTooLarge
	case length == chunked:
		return errors.Join(call.fillFromChunks(&source, s.MaxBody), source.err)
	default:
		if err := call.fill(&source, length); err != nil || len(call.body) == length {
			return err
		}
		return io.ErrUnexpectedEOF
	}
}

func (c *Call) fillFromChunks(source io.Reader, limit int) error {
	reader := bufio.NewReader(source)
	var decoder fasthttp.Request
	decoder.Header.SetContentLength(chunked)
	if err := decoder.ContinueReadBodyStream(reader, limit, false); err != nil {
		return err
	}
	chunks := decoder.BodyStream()
	if err := c.fill(chunks, limit); err != nil {
		return err
	}
	if _, err := io.ReadFull(chunks, make([]byte, 1)); err == nil {
		return fasthttp.ErrBodyTooLarge
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	next, _ := reader.Peek(reader.Buffered()) // it need not read
	c.conn.putBack(next)
	return nil
}

// fill reads the body until it ends or has so many bytes.
func (c *Call) fill(source io.Reader, limit int) error {
	for len(c.body) < limit {
		if len(c.body) == cap(c.body) {
			capacity := nextCapacity(cap(c.body), limit)
			if !c.Reserve(capacity - cap(c.body)) {
				return ErrBodyMemoryFull
			}
			full := c.body
			c.body = append(c.server.memory.buffer(capacity), full...)
			c.server.memory.recycle(full)
		}
		n, err := source.Read(c.body[len(c.body):min(cap(c.body), limit)])
		c.body = c.body[:len(c.body)+n]
		if err == io.EOF { //nolint:errorlint // a wrapped one is a broken chunk
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// MaxBody returns the size of the largest body that the server takes.
func (c *Call) MaxBody() int { return c.server.MaxBody }

// Reserve counts bytes that the caller is about to keep against the server's BodyMemory, and
// reports whether they fit. A handler's bytes are released when it returns, unless it called
// KeepBody. All others are released when the answer ends.
func (c *Call) Reserve(bytes int) bool {
	fits := c.server.memory.reserve(c.reserved, bytes)
	if fits {
		c.reserved += bytes
	}
	return fits
}

// KeepBody returns the request's body, which then stays valid until recycle is called, if ever.
func (c *Call) KeepBody() (body []byte, recycle func()) {
	body, memory := c.body, c.server.memory
	c.keepsBody = true
	return body, func() { memory.recycle(body) }
}

func (c *Call) releaseBody() {
	c.Request.ResetBody()
	if !c.keepsBody {
		c.server.memory.recycle(c.body)
		c.releaseReserved()
	}
	c.body = nil
}

func (c *Call) releaseReserved() {
	c.server.memory.used.Add(-int64(c.reserved))
	c.reserved = 0
}
