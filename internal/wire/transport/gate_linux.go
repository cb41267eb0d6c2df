//go:build (amd64 || arm64) && !portable

package transport

import (
	"cmp"
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A gate is where a loop waits. It is an epoll that the Go runtime watches, and has a timer
// of the kernel's: one of the runtime's would wake three threads for each tick, and this wakes one.
type gate struct {
	epoll
	file *os.File
	raw  syscall.RawConn
	// streams is an epoll that opens the gate only in a wait without a tick.
	streams, timer int
	isOpen         func(fd uintptr) bool // bound once, so that a wait allocates nothing
	ticking        bool
}

// newGate returns a gate that some descriptors always open. It must be closed even after an error.
func newGate(streams int, always ...int) (*gate, error) {
	fd, epollErr := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	timer, timerErr := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	g := &gate{epoll: epoll{fd: fd}, streams: streams, timer: timer}
	g.isOpen = func(uintptr) bool { return len(g.ready()) > 0 }
	err := cmp.Or(epollErr, timerErr, syscall.SetNonblock(fd, true), syscall.EpollCtl(fd, syscall.EPOLL_CTL_ADD, streams, &syscall.EpollEvent{Events: syscall.EPOLLONESHOT}))
	for _, opener := range append(always, timer) {
		err = cmp.Or(err, g.add(opener))
	}
	if g.file = os.NewFile(uintptr(fd), "epoll"); err != nil {
		return g, err
	}
	g.raw, _ = g.file.SyscallConn()               // it fails only for a nil file
	return g, g.file.SetReadDeadline(time.Time{}) // it fails if the runtime cannot wait on it
}

// wait returns after a tick, or with 0 when any stream has bytes. It reports false once the gate's file is closed.
func (g *gate) wait(tick time.Duration) bool {
	if tick > 0 || g.ticking { // setting the timer also takes back its last expiry
		setting := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(tick))}
		_, _, _ = syscall.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(g.timer), 0, uintptr(unsafe.Pointer(&setting)), 0, 0, 0)
	}
	if g.ticking = tick > 0; !g.ticking {
		// Taking the event disarms it. If another comes first, it costs one early sweep later.
		arming := syscall.EpollEvent{Events: syscall.EPOLLIN | syscall.EPOLLONESHOT}
		if g.raw.Control(func(fd uintptr) {
			_, _, _ = syscall.RawSyscall6(syscall.SYS_EPOLL_CTL, fd, syscall.EPOLL_CTL_MOD, uintptr(g.streams), uintptr(unsafe.Pointer(&arming)), 0, 0)
		}) != nil {
			return false
		}
	}
	return g.raw.Read(g.isOpen) == nil
}

func (g *gate) close() error { return errors.Join(g.file.Close(), syscall.Close(g.timer)) }

// An epoll is an epoll instance, and a buffer for its events.
type epoll struct {
	fd     int
	events [256]syscall.EpollEvent
}

func (e *epoll) add(fd int) error { return e.control(syscall.EPOLL_CTL_ADD, fd) }

func (e *epoll) remove(fd int) {
	_ = e.control(syscall.EPOLL_CTL_DEL, fd) // it was added, and is open
}

func (e *epoll) control(operation, fd int) error {
	return syscall.EpollCtl(e.fd, operation, fd, &syscall.EpollEvent{Events: syscall.EPOLLIN, Fd: int32(fd)})
}

// ready returns the events that there are, without waiting.
func (e *epoll) ready() []syscall.EpollEvent {
	n, _, errno := syscall.RawSyscall6(syscall.SYS_EPOLL_PWAIT, uintptr(e.fd), uintptr(unsafe.Pointer(&e.events[0])), uintptr(len(e.events)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return e.events[:n]
}
