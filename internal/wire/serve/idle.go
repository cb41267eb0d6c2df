package serve

import (
	"net"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// idleTimeout outlasts the 90 s for which the commonest clients keep a
	// connection, so that none sends a request just as it is closed.
	idleTimeout = 2 * time.Minute
	// minIdle is the pause below which a connection counts as being in use.
	minIdle = 250 * time.Millisecond
	// handoverTime is how long a server that stops still takes a last request on a connection in use.
	handoverTime = time.Second
)

func (l *Listener) track(c net.Conn, state fasthttp.ConnState) {
	switch state {
	case fasthttp.StateNew:
		l.open.Add(1)
	case fasthttp.StateClosed, fasthttp.StateHijacked:
		l.open.Add(-1)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if state == fasthttp.StateNew || state == fasthttp.StateIdle {
		l.idleSince[c] = time.Now()
	} else {
		delete(l.idleSince, c)
	}
}

// CloseIdle frees the descriptors of the connections that wait for a request.
// It is for a process that has run out of them, or stops.
func (l *Listener) CloseIdle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c, since := range l.idleSince {
		if time.Since(since) > minIdle {
			c.(*conn).socket.Close()
		}
	}
}

// awaitHandover waits at most so long for the connections in use to end. Closing
// one at once would destroy the request that a busy client is just sending on it.
func (l *Listener) awaitHandover(limit time.Duration) {
	for start := time.Now(); l.open.Load() > 0 && time.Since(start) < limit; time.Sleep(10 * time.Millisecond) {
		l.CloseIdle()
	}
}
