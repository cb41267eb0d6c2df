//go:build (amd64 || arm64) && !race && !portable

package transport

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// Quiet returns c with reads and writes that do not tell the scheduler of their
// system calls, which on a socket of the net package never block. Telling it
// wakes the runtime's monitor thread whenever the process has been idle, and
// at thousands of events a second that costs more than the events do.
//
// The result allows one read and one write at a time.
func Quiet(c socket) net.Conn {
	raw, err := c.SyscallConn()
	if err != nil {
		return c
	}
	q := &quietConn{Conn: c}
	q.reads.init(syscall.SYS_RECVFROM, "read", raw.Read)
	q.writes.init(syscall.SYS_SENDTO, "write", raw.Write)
	return q
}

type quietConn struct {
	net.Conn
	reads, writes direction
}

func (q *quietConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := q.reads.transfer(q, p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (q *quietConn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = q.writes.transfer(q, p[written:])
		written += n
	}
	return written, err
}

// A direction holds the state of a read or a write, so that neither allocates.
type direction struct {
	trap    uintptr
	name    string
	await   func(attempt func(fd uintptr) (done bool)) error
	attempt func(fd uintptr) (done bool)

	buffer []byte
	n      uintptr
	errno  syscall.Errno
}

func (d *direction) init(trap uintptr, name string, await func(func(uintptr) bool) error) {
	d.trap, d.name, d.await = trap, name, await
	d.attempt = func(fd uintptr) bool {
		for d.errno = syscall.EINTR; d.errno == syscall.EINTR; {
			d.n, _, d.errno = syscall.RawSyscall6(d.trap, fd,
				uintptr(unsafe.Pointer(&d.buffer[0])), uintptr(len(d.buffer)), syscall.MSG_NOSIGNAL, 0, 0)
		}
		return d.errno != syscall.EAGAIN
	}
}

// transfer waits until some of p can be read or written, and fails as the net package would.
func (d *direction) transfer(c net.Conn, p []byte) (int, error) {
	d.buffer = p
	err := d.await(d.attempt)
	d.buffer = nil
	if err == nil && d.errno != 0 {
		err = os.NewSyscallError(d.name, d.errno)
	}
	if err != nil {
		return 0, opError(c, d.name, err)
	}
	return int(d.n), nil
}
