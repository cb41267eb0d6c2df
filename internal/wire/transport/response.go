package transport

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	maxHeaderSize = 512 << 10
	// A response that is closed before its end gets this long, and this many
	// bytes, to end by itself and so leave its connection fit for reuse.
	drainTime  = time.Second
	drainBytes = 4 << 10
)

// errNoAnswer reports a connection that closed before any byte of the answer.
var errNoAnswer = errors.New("the server closed the connection without an answer")

// ErrNotHTTP reports an answer that breaks the rules of HTTP/1.1.
var ErrNotHTTP = errors.New("the answer is not valid HTTP/1.1")

// ErrHeaderTooLong reports an answer whose header outgrew the limit.
var ErrHeaderTooLong = errors.New("the answer's header is longer than the limit of 512 KiB")

// A Response is a header and a body that is read as it arrives. A body that
// was cut short ends in an error other than io.EOF, unless only the
// connection's end delimits it.
type Response struct {
	Header fasthttp.ResponseHeader

	pool   *Pool
	conn   *conn
	ctx    context.Context
	detach func() bool // keeps the end of ctx from closing conn

	body     io.Reader
	sized    io.LimitedReader
	chunked  bool
	bodiless bool // it answers a HEAD
	reusable bool
	err      error
}

// Status returns the HTTP status code.
func (r *Response) Status() int { return r.Header.StatusCode() }

// ReadAt returns when the bytes of the last Read came off the connection, so
// events that arrived together carry one time.
func (r *Response) ReadAt() time.Time { return r.conn.readAt }

func (r *Response) readHeader() error {
	reader := r.conn.reader
	for {
		err := r.Header.Read(reader)
		if _, small := errors.AsType[*fasthttp.ErrSmallBuffer](err); small {
			if reader.Size() >= maxHeaderSize {
				return ErrHeaderTooLong
			}
			reader = bufio.NewReaderSize(reader, 4*reader.Size())
			continue
		}
		if err != nil {
			return err
		}
		if r.Status() >= fasthttp.StatusOK {
			break
		}
	}
	r.Header.SetNoDefaultContentType(true)
	r.conn.reader = reader
	r.reusable = !r.Header.ConnectionClose()

	switch length := r.Header.ContentLength(); {
	case r.bodiless || r.Status() == fasthttp.StatusNoContent || r.Status() == fasthttp.StatusNotModified:
		r.body, r.reusable = &r.sized, false
	case length >= 0:
		r.sized = io.LimitedReader{R: reader, N: int64(length)}
		r.body = &r.sized
	case length == -1:
		r.body, r.chunked = &chunkReader{from: reader}, true
	default:
		r.body, r.reusable = reader, false
	}
	return nil
}

// Read returns the body's bytes that have arrived, and waits only if there are none.
func (r *Response) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.body.Read(p)
	if errors.Is(err, io.EOF) && r.sized.N > 0 {
		err = io.ErrUnexpectedEOF
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.explain(err)
	}
	r.err = err
	return n, err
}

// explain names the true cause of a failed read, which the codecs blur.
func (r *Response) explain(err error) error {
	switch cause := r.conn.readErr; {
	case r.ctx.Err() != nil:
		return context.Cause(r.ctx)
	case errors.Is(err, ErrHeaderTooLong):
		return err
	case cause == nil:
		// The codec's message quotes the answer in part, where no secret could be recognized.
		return ErrNotHTTP
	case r.conn.received == 0 && errors.Is(cause, io.EOF):
		return errNoAnswer
	case r.conn.received == 0:
		return fmt.Errorf("%w: %w", errNoAnswer, cause)
	case errors.Is(cause, io.EOF):
		return io.ErrUnexpectedEOF
	case errors.Is(err, cause):
		return err
	default:
		return cause
	}
}

// Close ends the response without waiting. Call it when the answer is complete:
// the rest of the body gets a moment to arrive so that the connection can be
// reused. To cut a request off, end its context first.
func (r *Response) Close() {
	switch alive := r.detach(); {
	case !alive || !r.reusable || (r.err != nil && !errors.Is(r.err, io.EOF)):
		r.conn.close()
	case errors.Is(r.err, io.EOF) && (!r.chunked || r.conn.reader.Buffered() >= len("\r\n")):
		r.recycle()
	default:
		go r.recycle()
	}
}

func (r *Response) recycle() {
	c := r.conn
	err := c.SetReadDeadline(time.Now().Add(drainTime))
	if err == nil && r.err == nil {
		_, err = io.CopyN(io.Discard, r.body, drainBytes)
		r.err, err = err, nil
	}
	ended := err == nil && errors.Is(r.err, io.EOF) && r.sized.N == 0
	if ended && r.chunked {
		// Anything but a blank line is a trailer, too rare to be worth parsing.
		line, _ := c.reader.ReadSlice('\n')
		ended = string(line) == "\r\n"
	}
	if ended && c.reader.Buffered() == 0 && c.SetReadDeadline(time.Time{}) == nil {
		r.pool.putIdle(c)
	} else {
		c.close()
	}
}
