package serve

import (
	"net"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// idleTimeout outlasts the 90 s for which the commonest clients keep a
	// connection, so that none sends a request just as it is closed.
	idleTimeout = 2 * time.Minute
	// briefIdle is the pause below which a connection counts as being in use.
	briefIdle = 250 * time.Millisecond
)

// idleConns are the connections that wait for a request, and since when.
type idleConns struct {
	mu    sync.Mutex
	since map[net.Conn]time.Time
}

func (i *idleConns) track(c net.Conn, state fasthttp.ConnState) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if state == fasthttp.StateNew || state == fasthttp.StateIdle {
		i.since[c] = time.Now()
	} else {
		delete(i.since, c)
	}
}

// CloseIdle frees the descriptors of the connections that wait for a request.
// It is for a process that has run out of them.
func (l *Listener) CloseIdle() {
	l.idle.mu.Lock()
	defer l.idle.mu.Unlock()
	for c, since := range l.idle.since {
		if time.Since(since) > briefIdle {
			c.(*conn).socket.Close()
		}
	}
}
