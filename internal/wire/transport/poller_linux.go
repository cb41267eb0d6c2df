//go:build (amd64 || arm64) && !portable

package transport

import (
	"context"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// streamsPerLoop is how many streams a loop gets before another is started, if there are cores for one.
const streamsPerLoop = 1024

// A Poller reads many streams on a few goroutines. A goroutine for each stream costs a
// wake-up and an empty read at every event, which is more than the event's own cost. The
// zero value is ready, and it is safe for concurrent use.
type Poller struct {
	mu     sync.Mutex
	loops  []*loop
	closed bool
}

// Close frees the Poller once its streams have ended. Later ones are read by their own goroutines.
func (p *Poller) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.loops {
		l.release()
	}
	p.loops, p.closed = nil, true
}

// WaitForPendingReads blocks for as long as a token that arrives now would wait for
// other streams to be read. It allows one call at a time.
func (p *Poller) WaitForPendingReads() {
	p.mu.Lock()
	loops := slices.Clone(p.loops)
	for _, l := range loops {
		l.users.Add(1)
	}
	p.mu.Unlock()
	var waits sync.WaitGroup
	for _, l := range loops {
		if l.sweeping.Load() { // an idle loop delays nothing, and is not woken
			waits.Go(l.waitForPendingReads)
		}
	}
	waits.Wait()
	for _, l := range loops {
		l.release()
	}
}

// acquire returns a loop that must be released, or nil.
func (p *Poller) acquire() *loop {
	p.mu.Lock()
	defer p.mu.Unlock()
	var leastUsed *loop
	if len(p.loops) > 0 {
		leastUsed = slices.MinFunc(p.loops, func(a, b *loop) int { return int(a.users.Load() - b.users.Load()) })
	}
	if !p.closed && (leastUsed == nil || (leastUsed.users.Load() > streamsPerLoop && len(p.loops) < runtime.GOMAXPROCS(0)/2)) {
		if l, err := startLoop(); err == nil { // else the process is out of descriptors
			p.loops, leastUsed = append(p.loops, l), l
		}
	}
	if leastUsed != nil {
		leastUsed.users.Add(1)
	}
	return leastUsed
}

// poll does the work of Stream if it can take the connection, which must have
// no bytes buffered. Its error is the consumer's; any other becomes the response's.
func (p *Poller) poll(r *Response, consumer Consumer) (polled bool, err error) {
	c := r.conn
	if p == nil {
		return false, nil
	}
	l := p.acquire()
	if l == nil {
		return false, nil
	}
	defer l.release()
	fd, ok := c.lend()
	if !ok {
		return false, nil
	}
	defer c.takeBack(fd)
	r.pool.detachReader(c)
	defer r.pool.attachReader(c)

	w := &r.watch // its lock is left as it is: after an earlier Stream, the loop may still hold it
	w.fd, w.response, w.consumer, w.ended, w.err = fd, r, consumer, make(chan struct{}), nil
	// No event would announce the records that TLS has read ahead.
	if c.isTLS() && w.read(make([]byte, readBufferSize), 0) {
		return true, w.err
	}
	if l.add(w) != nil {
		return false, nil
	}
	select {
	case <-w.ended:
	case <-r.ctx.Done():
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.in != nil {
			l.remove(w)
			r.err = context.Cause(r.ctx)
			c.tcp.arrival.record(0, now()) // as a read that is cut off does
		}
	}
	return true, w.err
}

// lend takes the socket away from the Go runtime, and returns a descriptor of it for a loop. While the
// runtime has the socket, every TCP segment wakes a thread, even if no goroutine waits.
func (c *conn) lend() (fd int, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	raw, err := c.socket.SyscallConn()
	var dupErr error
	if err == nil {
		err = raw.Control(func(own uintptr) { fd, dupErr = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) })
	}
	if err != nil || dupErr != nil {
		return 0, false
	}
	c.socket.Close()
	c.socket, c.tcp.lent = nil, fd
	return fd, true
}

func (c *conn) takeBack(fd int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.socket = &fileSocket{os.NewFile(uintptr(fd), "socket"), c.LocalAddr(), c.RemoteAddr()}
	c.tcp.attach(c.socket)
	if c.closed {
		c.socket.Close()
	}
}

// A fileSocket is a socket that a Poller has given back. net.FileConn would
// make a dozen system calls to find out what is known already.
type fileSocket struct {
	*os.File
	local, remote net.Addr
}

func (s *fileSocket) LocalAddr() net.Addr  { return s.local }
func (s *fileSocket) RemoteAddr() net.Addr { return s.remote }
