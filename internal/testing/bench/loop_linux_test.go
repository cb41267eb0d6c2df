package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/netip"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// BenchmarkBareLoop shows how far below the floor a poller gets if it does nothing but read.
func BenchmarkBareLoop(b *testing.B) {
	for _, l := range []load{streams(500, 50), streams(5000, 10)} {
		b.Run(fmt.Sprintf("%dx%d", l.Sessions, time.Second/l.Gap), func(b *testing.B) {
			l := l.withServer(b)
			var floor, loop cost
			for b.Loop() {
				floor.add(testenv.Measure(b, l.peer("floor")))
				loop.add(testenv.Measure(b, l.peer("loop")))
			}
			b.ReportMetric(float64(loop.CPU)/float64(floor.CPU), "x-floor-CPU")
		})
	}
}

// bareLoop does the floor's work with the system calls of turnload's loop: once
// a millisecond, one stamped read of each socket that has bytes.
func (l load) bareLoop() {
	epoll, err := unix.EpollCreate1(0)
	check(err)
	request, turnsLeft := l.request(), make(map[int]int)
	events, buffer, stamp := make([]unix.EpollEvent, 256), make([]byte, 16<<10), make([]byte, 64)
	nextTurn := func(fd int) {
		if turnsLeft[fd] == 0 {
			delete(turnsLeft, fd)
			check(unix.Close(fd))
			return
		}
		turnsLeft[fd]--
		_, err := unix.Write(fd, request)
		check(err)
	}
	for start, opened := time.Now(), 0; opened < l.Sessions || len(turnsLeft) > 0; {
		for ; opened < l.Sessions && time.Since(start) >= l.startOf(opened); opened++ {
			fd := l.dialInto(epoll)
			turnsLeft[fd] = l.Turns
			nextTurn(fd)
		}
		ready, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
		if errno != 0 {
			check(errno)
		}
		for _, event := range events[:ready] {
			if bytes.HasSuffix(receive(event.Fd, buffer, stamp), []byte(lastChunk)) {
				nextTurn(int(event.Fd))
			}
		}
		if int(ready) < len(events) {
			time.Sleep(time.Millisecond)
		}
	}
}

// receive does not tell the scheduler of its system call, which would wake another thread.
func receive(fd int32, buffer, stamp []byte) []byte {
	vector := unix.Iovec{Base: &buffer[0]}
	vector.SetLen(len(buffer))
	header := unix.Msghdr{Iov: &vector, Iovlen: 1, Control: &stamp[0]}
	header.SetControllen(len(stamp))
	n, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&header)), 0)
	if errno != 0 {
		check(errno)
	} else if n == 0 {
		check(io.ErrUnexpectedEOF)
	}
	return buffer[:n]
}

func (l load) dialInto(epoll int) (fd int) {
	address := netip.MustParseAddrPort(l.Address)
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	check(err)
	check(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1))
	check(unix.Connect(fd, &unix.SockaddrInet4{Port: int(address.Port()), Addr: address.Addr().As4()}))
	check(unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}))
	return fd
}
