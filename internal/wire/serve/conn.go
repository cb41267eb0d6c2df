package serve

import (
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	// lingerTime is how long a refused upload may go on before its connection is closed.
	lingerTime = 5 * time.Second
	// headerRead holds most headers, and so bounds what is read of a body along with one.
	headerRead = 4 << 10
	// A client that takes nothing of its answer for writeTime is cut, give or take writeTimeStep.
	writeTime, writeTimeStep = 5 * time.Minute, 10 * time.Second
)

// A conn gives fasthttp only the headers of requests, and keeps their bodies for readBody. fasthttp would
// allocate a whole Content-Length before the first byte arrives. If told to stream bodies, it would instead
// keep a buffer of maxHeaderSize for as long as the connection lasts.
type conn struct {
	net.Conn
	socket *net.TCPConn
	detach func() bool
	// unread is set when a request was refused before its end.
	unread atomic.Bool

	readAhead   []byte // read from the socket, and not yet asked for
	lineHasText bool
	deadlineSet time.Time // of writes
}

// Read stops at every blank line, and so at the end of a header.
func (c *conn) Read(p []byte) (n int, err error) {
	if len(c.readAhead) > 0 {
		return c.readRaw(p[:c.throughBlankLine(c.readAhead[:min(len(p), len(c.readAhead))])])
	}
	n, err = c.Conn.Read(p[:min(len(p), headerRead)])
	end := c.throughBlankLine(p[:n])
	c.putBack(p[end:n])
	return end, err
}

// throughBlankLine returns how many bytes of next lie up to the end of its first
// blank line, or len(next) if it has none.
func (c *conn) throughBlankLine(next []byte) int {
	for i, b := range next {
		if b == '\n' && !c.lineHasText {
			return i + 1
		}
		if b != '\r' {
			c.lineHasText = b != '\n'
		}
	}
	return len(next)
}

func (c *conn) readRaw(p []byte) (int, error) {
	if len(c.readAhead) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.readAhead)
	if c.readAhead = c.readAhead[n:]; len(c.readAhead) == 0 {
		c.readAhead = nil
	}
	return n, nil
}

func (c *conn) putBack(read []byte) {
	if len(read) > 0 {
		c.readAhead = slices.Concat(read, c.readAhead)
	}
}

// Write moves its deadline only now and then, since it is called for every token.
func (c *conn) Write(p []byte) (int, error) {
	if time.Since(c.deadlineSet) > writeTimeStep {
		c.deadlineSet = time.Now()
		_ = c.SetWriteDeadline(c.deadlineSet.Add(writeTime)) // on a closed connection the write fails too
	}
	return c.Conn.Write(p)
}

// Close first drains a refused upload: closing a socket with unread bytes sends a
// reset, which destroys the answer that says what was wrong.
func (c *conn) Close() error {
	if c.unread.Load() && c.socket.CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, c.socket) // however it ends, the wait is over
	}
	c.detach()
	return c.socket.Close()
}

// watch calls onGone when the client goes away or the connection is closed,
// until stop is called. It consumes nothing, so the connection can be reused.
func (c *conn) watch(onGone func()) (stop func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		var pending, closed bool
		raw, err := c.socket.SyscallConn()
		if err == nil {
			err = raw.Read(func(uintptr) bool {
				pending, closed = transport.Peek(c.socket)
				return pending || closed
			})
		}
		if closed || err != nil {
			onGone()
		}
	}()
	return func() {
		// These fail only on a closed connection, which ends the watch too.
		_ = c.SetReadDeadline(time.Unix(1, 0))
		<-done
		_ = c.SetReadDeadline(time.Time{})
	}
}
