//go:build (amd64 || arm64) && !portable

package transport

import (
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// A busy loop polls its streams once a tick. Kernel timestamps do not depend on
	// that, but the end of a reply is noticed up to a tick later.
	tick = time.Millisecond
	// A loop is busy while it has busyStreams, and makes busyReads in a busyWindow.
	busyStreams, busyReads, busyWindow = 32, 20, 10 * time.Millisecond

	loopBufferSize = 16 << 10
	// readsAtOnce keeps one fast stream from holding up the others.
	readsAtOnce = 64
	// An urgent stream waits for no more than urgentAfter others.
	urgentAfter = 16
	// These take the place of a stream's descriptor in the events of the urgent epoll and of the marker.
	urgentEvent, markerEvent = -1, -2
)

// A loop reads streams as their bytes arrive.
type loop struct {
	// urgent holds the streams that await a first token. all holds the other streams, and the urgent epoll itself.
	all, urgent epoll
	// gate is a third epoll, which holds only all. The Go runtime waits on it, and it
	// is armed only while the loop is idle.
	gate *os.File
	// timestampKeeper is an unused socket that keeps the kernel's timestamping on
	// between connections, since it is slow to start.
	timestampKeeper int
	// marker is an eventfd in all. When a sweep reaches it, the loop sends on markerReached.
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
	all, allErr := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	urgent, urgentErr := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	gate, gateErr := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	timestampKeeper, keeperErr := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	marker, markerErr := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	err := cmp.Or(allErr, urgentErr, gateErr, keeperErr, markerErr)
	if err == nil {
		err = cmp.Or(syscall.SetNonblock(gate, true), syscall.SetsockoptInt(timestampKeeper, syscall.SOL_SOCKET, syscall.SO_TIMESTAMPNS, 1),
			syscall.EpollCtl(all, syscall.EPOLL_CTL_ADD, urgent, &syscall.EpollEvent{Events: syscall.EPOLLIN, Fd: urgentEvent}),
			syscall.EpollCtl(all, syscall.EPOLL_CTL_ADD, marker, &syscall.EpollEvent{Events: syscall.EPOLLIN, Fd: markerEvent}),
			syscall.EpollCtl(gate, syscall.EPOLL_CTL_ADD, all, &syscall.EpollEvent{Events: syscall.EPOLLONESHOT}))
	}
	l := &loop{
		all: epoll{fd: all}, urgent: epoll{fd: urgent}, gate: os.NewFile(uintptr(gate), "epoll"),
		timestampKeeper: timestampKeeper, marker: marker, markerReached: make(chan struct{}, 1),
	}
	if err == nil {
		err = l.gate.SetReadDeadline(time.Time{}) // it fails if the runtime cannot wait on it
	}
	if err != nil {
		l.close()
		return nil, err
	}
	l.users.Store(1)
	go l.run()
	return l, nil
}

// close frees the descriptors. Those that could not be made are -1, or a nil gate.
func (l *loop) close() {
	_ = errors.Join(l.gate.Close(), syscall.Close(l.all.fd), syscall.Close(l.urgent.fd), syscall.Close(l.timestampKeeper), syscall.Close(l.marker))
}

// release ends the loop when its last user has gone.
func (l *loop) release() {
	if l.users.Add(-1) == 0 {
		l.gate.Close()
	}
}

func (l *loop) add(w *watch) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	to := &l.all
	if w.consumer.Urgent() {
		to = &l.urgent
	}
	err := to.add(w.fd)
	if err == nil {
		l.watches = append(l.watches, make([]*watch, max(0, w.fd+1-len(l.watches)))...)
		l.watches[w.fd], w.in = w, to
	}
	return err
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
	gate, _ := l.gate.SyscallConn() // it fails only for a nil file
	// The runtime calls this, waits for the gate, and calls it again.
	armed, arming := false, syscall.EpollEvent{Events: syscall.EPOLLIN | syscall.EPOLLONESHOT}
	await := func(gate uintptr) (done bool) {
		armed = !armed
		if armed {
			_, _, _ = syscall.RawSyscall6(syscall.SYS_EPOLL_CTL, gate, syscall.EPOLL_CTL_MOD, uintptr(l.all.fd), uintptr(unsafe.Pointer(&arming)), 0, 0)
		} else {
			readyEvents(gate, l.all.events[:]) // taking the event disarms the gate
		}
		return !armed
	}
	busy, reads, windowEnd := false, 0, time.Now()
	for {
		l.sweeping.Store(true)
		count, more := l.sweep(&l.all)
		l.sweeping.Store(more)
		reads += count
		if now := time.Now(); now.After(windowEnd) {
			busy = reads >= busyReads && l.users.Load() > busyStreams
			reads, windowEnd = 0, now.Add(busyWindow)
		}
		switch {
		case more:
			runtime.Gosched()
		case busy:
			time.Sleep(tick)
		case gate.Read(await) != nil:
			return // it is closed
		}
	}
}

// sweep reads the streams that have bytes, and reports whether more are waiting or on their way.
func (l *loop) sweep(e *epoll) (count int, more bool) {
	events := readyEvents(uintptr(e.fd), e.events[:])
	for i, event := range events {
		if event.Fd == urgentEvent || (e == &l.all && (i+1)%urgentAfter == 0) {
			urgentCount, urgentMore := l.sweep(&l.urgent)
			count, more = count+urgentCount, more || urgentMore
		}
		switch event.Fd {
		case urgentEvent:
		case markerEvent:
			_, _ = syscall.Read(l.marker, l.buffer[:8]) // it was written to, so the read succeeds
			l.markerReached <- struct{}{}
		default:
			l.mu.Lock()
			w := l.watches[event.Fd]
			l.mu.Unlock()
			count, more = count+1, (w != nil && l.read(w)) || more
		}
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
	if w.read(l.buffer[:], readsAtOnce) {
		l.remove(w)
		return false
	}
	if w.in == &l.urgent && !w.consumer.Urgent() && l.all.add(w.fd) == nil {
		l.urgent.remove(w.fd)
		w.in = &l.all
	}
	return w.response.conn.tcp.filled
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

// An epoll is an epoll instance, and a buffer for its events.
type epoll struct {
	fd     int
	events [256]syscall.EpollEvent
}

func (e *epoll) add(fd int) error {
	return syscall.EpollCtl(e.fd, syscall.EPOLL_CTL_ADD, fd, &syscall.EpollEvent{Events: syscall.EPOLLIN, Fd: int32(fd)})
}

func (e *epoll) remove(fd int) {
	_ = syscall.EpollCtl(e.fd, syscall.EPOLL_CTL_DEL, fd, nil) // it was added, and is open
}

// readyEvents returns the events of an instance, without waiting.
func readyEvents(epoll uintptr, buffer []syscall.EpollEvent) []syscall.EpollEvent {
	n, _, errno := syscall.RawSyscall6(syscall.SYS_EPOLL_PWAIT, epoll, uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return buffer[:n]
}
