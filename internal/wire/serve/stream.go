package serve

import (
	"errors"
	"io"
	"net"

	"github.com/valyala/fasthttp"
)

// A stream is a fasthttp.BodyWriterTo: it writes on the connection's own
// goroutine, where a StreamWriter would add a goroutine and a pipe, and would
// end a failed stream as if it were whole.
type stream struct {
	call    *Call
	started bool
}

func (s *stream) SupportsBodyWriteTo() bool { return true }

func (s *stream) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }

func (s *stream) WriteTo(w io.Writer) (int64, error) {
	s.started = true
	return 0, s.call.produce(w)
}

func (s *stream) Close() (err error) {
	s.call.end()
	if !s.started {
		err = s.call.produce(closedWriter{})
	}
	s.call.releaseReserved()
	return err
}

type closedWriter struct{}

func (closedWriter) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

// send has the stream follow the response's header.
func (s *stream) send(request *fasthttp.RequestCtx) {
	if request.Request.Header.IsHTTP11() {
		request.Response.ImmediateHeaderFlush = true
		request.Response.SetBodyStream(s, chunked)
		return
	}
	// HTTP/1.0 has no chunks, which are all that fasthttp can stream. The body ends with the connection.
	const untilClose = -2
	header, c := &request.Response.Header, s.call.conn
	header.SetContentLength(untilClose)
	header.SetConnectionClose()
	_, err := c.Write(header.Header())
	if status := header.StatusCode(); err == nil && !request.IsHead() && status != fasthttp.StatusNoContent && status != fasthttp.StatusNotModified {
		_, err = s.WriteTo(c)
	}
	_ = s.Close() // a producer that it runs has nothing to send
	if err != nil {
		_ = c.socket.SetLinger(0) // only a reset tells such a client that the body is not whole
	}
	request.HijackSetNoResponse(true)
	request.Hijack(func(net.Conn) {})
}
