package transport

import (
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
	// The fields that every read touches lie together, to save CPU cache misses.
	conn    *conn
	framing framing
	err     error
	watch   watch

	Header fasthttp.ResponseHeader
	// Connected is when a new connection was ready for the request, and zero for
	// one that was open already. Sent is when the kernel had taken all of the request.
	Connected, Sent time.Time

	pool   *Pool
	ctx    context.Context
	detach func() bool // keeps the end of ctx from closing conn

	answersHead      bool
	reusable, closed bool
}

// Status returns the HTTP status code.
func (r *Response) Status() int { return r.Header.StatusCode() }

// ReadAt returns when the bytes of the last Read came off the connection, so
// events that arrived together carry one time.
func (r *Response) ReadAt() time.Time { return r.conn.tcp.arrival.at }

// Waited returns how long the last bytes of the last Read lay unread, or 0 if the kernel does not tell.
func (r *Response) Waited() time.Duration { return r.conn.tcp.arrival.last.Sub(r.conn.tcp.arrival.at) }

// KernelTimed reports that ReadAt has been the time at which the kernel received
// the bytes, which does not depend on how soon this process read them.
func (r *Response) KernelTimed() bool { return r.conn.tcp.arrival.byKernel }

func (r *Response) readHeader() error {
	for {
		err := r.Header.Read(r.conn.reader)
		if _, small := errors.AsType[*fasthttp.ErrSmallBuffer](err); small {
			if r.conn.reader.Size() >= maxHeaderSize {
				return ErrHeaderTooLong
			}
			r.conn.growReader()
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
	r.reusable = !r.Header.ConnectionClose()

	length := r.Header.ContentLength()
	if r.answersHead || r.Status() == fasthttp.StatusNoContent || r.Status() == fasthttp.StatusNotModified {
		length, r.reusable = 0, false
	}
	r.framing = newFraming(length)
	r.take(nil, nil)
	return nil
}

// Read returns the body's bytes that have arrived, and waits only if there are none.
func (r *Response) Read(p []byte) (n int, err error) {
	for r.err == nil && n < len(p) && (n == 0 || r.conn.reader.Buffered() > 0) {
		raw, err := r.conn.reader.Read(p[n:])
		n += len(r.take(p[n:n+raw], err))
	}
	return n, r.err
}

// take returns the body's part of what a read of the connection gave, and notes the body's end.
func (r *Response) take(raw []byte, readErr error) []byte {
	n, err := r.framing.strip(raw)
	switch {
	case r.framing.ended(), r.framing.state == untilClose && errors.Is(readErr, io.EOF) && r.ctx.Err() == nil:
		r.err = io.EOF
	case err != nil:
		r.err = err
	case readErr != nil:
		r.err = r.explain(readErr)
	}
	return raw[:n]
}

// A Consumer takes a body as it arrives. It may be run by a Poller, so it must not block.
type Consumer interface {
	// Consume takes a piece, and the time at which it arrived. It may overwrite the piece, but not keep it.
	Consume(piece []byte, at time.Time) error
	// Urgent asks a Poller to read the next piece at once, and before those of other streams if it has fallen behind.
	Urgent() bool
}

// Stream gives the rest of the body to a consumer as it arrives, and returns nil at
// its end. An error of the consumer's ends Stream, and leaves the rest to be read.
// Where poller is nil or cannot take the connection, the calling goroutine reads it.
func (r *Response) Stream(poller *Poller, consumer Consumer) error {
	for r.err == nil {
		if r.conn.reader.Buffered() == 0 {
			polled, err := poller.poll(r, consumer)
			if err != nil {
				return err
			}
			if polled {
				break
			}
			poller = nil
		}
		reader := r.conn.reader
		_, readErr := reader.Peek(1)
		raw, _ := reader.Peek(reader.Buffered()) // what is buffered can be seen and dropped
		_, _ = reader.Discard(len(raw))
		if err := r.deliver(raw, readErr, consumer); err != nil {
			return err
		}
	}
	if errors.Is(r.err, io.EOF) {
		return nil
	}
	return r.err
}

func (r *Response) deliver(raw []byte, readErr error, consumer Consumer) error {
	if piece := r.take(raw, readErr); len(piece) > 0 {
		return consumer.Consume(piece, r.ReadAt())
	}
	return nil
}

// explain returns the true cause of a failed read, which fasthttp's errors hide.
func (r *Response) explain(err error) error {
	switch cause := r.conn.readErr; {
	case r.ctx.Err() != nil:
		return context.Cause(r.ctx)
	case errors.Is(err, ErrHeaderTooLong):
		return err
	case cause == nil:
		// fasthttp's message quotes a part of the answer, and a secret that is cut in two could not be hidden.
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
	if r.closed {
		return
	}
	r.closed = true
	r.pool.inFlight.Add(-1)
	switch alive := r.detach(); {
	case !alive || !r.reusable || r.framing.state == untilClose || (r.err != nil && !errors.Is(r.err, io.EOF)):
		r.conn.close()
	case r.framing.state >= complete:
		r.recycle()
	default:
		go r.drain()
	}
}

func (r *Response) drain() {
	c := r.conn
	err := c.SetReadDeadline(time.Now().Add(drainTime))
	var buffer [256]byte
	for drained := 0; err == nil && r.framing.state < complete && drained < drainBytes; {
		var n int
		n, err = c.reader.Read(buffer[:])
		drained += n
		if err == nil {
			_, err = r.framing.strip(buffer[:n])
		}
	}
	if err != nil || c.SetReadDeadline(time.Time{}) != nil {
		c.close()
		return
	}
	r.recycle()
}

func (r *Response) recycle() {
	if r.framing.state == complete && r.conn.reader.Buffered() == 0 {
		r.pool.detachReader(r.conn)
		r.pool.putIdle(r.conn)
	} else {
		r.conn.close()
	}
}
