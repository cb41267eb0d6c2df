//go:build (amd64 || arm64) && !portable

package transport

import (
	"cmp"
	"encoding/binary"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	loopBufferSize = 16 << 10
	// readsAtOnce keeps one fast stream from holding up the others.
	readsAtOnce = 64
	// An urgent stream waits for no more than urgentAfter others.
	urgentAfter = 16
)

// A loop reads streams as their bytes arrive.
type loop struct {
	// A stream is in urgent or in others, as its consumer says.
	urgent, others epoll
	gate           *gate
	ticker         ticker
	// timestampKeeper is an unused socket that keeps the kernel's timestamping on
	// between connections, since it is slow to start.
	timestampKeeper int
	// marker is an eventfd in others. When a sweep reaches it, the loop sends on markerReached.
	marker        int
	markerReached chan struct{}
	sweeping      atomic.Bool
	// users counts the streams, and the Poller until that is closed.
	users atomic.Int64

	mu      sync.Mutex
	watches []*watch // by descriptor

	buffer [loopBufferSize]byte
}

// A watch is a stream that a loop reads.
type watch struct {
	fd       int
	response *Response
	consumer Consumer
	ended    chan struct{}

	mu  sync.Mutex // held while the stream is read
	in  *epoll     // nil once it is removed
	err error      // the consumer's
}

func startLoop() (*loop, error) {
	others, othersErr := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	urgent, urgentErr := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	timestampKeeper, keeperErr := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	marker, markerErr := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	gate, gateErr := newGate(others, urgent, marker)
	l := &loop{
		urgent: epoll{fd: urgent}, others: epoll{fd: others}, gate: gate,
		timestampKeeper: timestampKeeper, marker: marker, markerReached: make(chan struct{}, 1),
	}
	if err := cmp.Or(othersErr, urgentErr, keeperErr, markerErr, gateErr,
		syscall.SetsockoptInt(timestampKeeper, syscall.SOL_SOCKET, syscall.SO_TIMESTAMPNS, 1), l.others.add(marker)); err != nil {
		l.close()
		return nil, err
	}
	l.users.Store(1)
	go l.run()
	return l, nil
}

// close frees the descriptors. Those that could not be made are -1.
func (l *loop) close() {
	_ = errors.Join(l.gate.close(), syscall.Close(l.others.fd), syscall.Close(l.urgent.fd), syscall.Close(l.timestampKeeper), syscall.Close(l.marker))
}

// release ends the loop when its last user has gone.
func (l *loop) release() {
	if l.users.Add(-1) == 0 {
		l.gate.file.Close()
	}
}

func (l *loop) add(w *watch) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	to := l.placeOf(w)
	err := to.add(w.fd)
	if err == nil {
		l.watches = append(l.watches, make([]*watch, max(0, w.fd+1-len(l.watches)))...)
		l.watches[w.fd], w.in = w, to
	}
	return err
}

func (l *loop) placeOf(w *watch) *epoll {
	if w.consumer.Urgent() {
		return &l.urgent
	}
	return &l.others
}

// remove is called with the watch locked.
func (l *loop) remove(w *watch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w.in.remove(w.fd)
	l.watches[w.fd], w.in = nil, nil
	close(w.ended)
}

// waitForPendingReads queues the marker behind the streams that are ready, and waits until the loop reaches it.
func (l *loop) waitForPendingReads() {
	if _, err := syscall.Write(l.marker, binary.NativeEndian.AppendUint64(nil, 1)); err == nil {
		<-l.markerReached
	}
}

func (l *loop) run() {
	defer l.close()
	for {
		l.sweeping.Store(true)
		urgentReads, moreUrgent := l.sweep(&l.urgent)
		reads, more := l.sweep(&l.others)
		more = more || moreUrgent
		l.sweeping.Store(more)
		if tick := l.ticker.next(urgentReads+reads, int(l.users.Load())-1, time.Now()); more {
			runtime.Gosched()
		} else if !l.gate.wait(tick) {
			return
		}
	}
}

// sweep reads the streams that have bytes, and reports whether more are waiting or on their way.
func (l *loop) sweep(e *epoll) (count int, more bool) {
	events := e.ready()
	for i, event := range events {
		if e == &l.others && (i+1)%urgentAfter == 0 {
			urgentCount, urgentMore := l.sweep(&l.urgent)
			count, more = count+urgentCount, more || urgentMore
		}
		if int(event.Fd) == l.marker {
			_, _ = syscall.Read(l.marker, l.buffer[:8]) // it was written to, so the read succeeds
			l.markerReached <- struct{}{}
			continue
		}
		l.mu.Lock()
		w := l.watches[event.Fd]
		l.mu.Unlock()
		count, more = count+1, (w != nil && l.read(w)) || more
	}
	return count, more || len(events) == len(e.events)
}

// read gives a stream what has arrived for it, and reports whether more is likely on its way.
func (l *loop) read(w *watch) (more bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.in == nil {
		return false
	}
	tcp := &w.response.conn.tcp
	before := tcp.arrival.at
	ended := w.read(l.buffer[:], readsAtOnce)
	if at := tcp.arrival.at; w.in == &l.others && ended {
		l.ticker.noteSuddenEnd(at)
	} else if w.in == &l.others && at.After(before) {
		l.ticker.noteGap(at.Sub(before))
	}
	if ended {
		l.remove(w)
		return false
	}
	if to := l.placeOf(w); to != w.in && to.add(w.fd) == nil {
		w.in.remove(w.fd)
		w.in = to
	}
	return tcp.filled
}

// read consumes the bytes of at most so many reads of the socket, and all that TLS
// has buffered. It reports whether the stream has ended.
func (w *watch) read(buffer []byte, reads int) (ended bool) {
	r, c := w.response, w.response.conn
	c.tcp.readsLeft, c.tcp.filled = reads, false
	for drained := false; !drained && !ended; {
		n, err := c.Read(buffer)
		if drained = errors.Is(err, errDrained); drained {
			err, c.readErr = nil, nil
		}
		w.err = r.deliver(buffer[:n], err, w.consumer)
		ended = w.err != nil || r.err != nil
	}
	return ended
}
