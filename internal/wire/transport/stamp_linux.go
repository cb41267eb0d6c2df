//go:build amd64 || arm64

package transport

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// askForStamps has the kernel note when each segment arrives. Without that,
// reads have the time at which they were made.
func askForStamps(s socket) {
	if raw, err := s.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_TIMESTAMPNS, 1) })
	}
}

// A receiver holds the arguments of recvmsg, so that a read allocates nothing.
type receiver struct {
	header  syscall.Msghdr
	vector  syscall.Iovec
	control struct {
		syscall.Cmsghdr
		stamp syscall.Timespec
	}
}

// receive reads without blocking, and without telling the scheduler; see Quiet.
// The stamp is that of the last segment read, or 0.
func (r *receiver) receive(fd uintptr, p []byte) (n int, stamp int64, errno syscall.Errno) {
	r.vector = syscall.Iovec{Base: &p[0], Len: uint64(len(p))}
	r.header = syscall.Msghdr{Iov: &r.vector, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&r.control)), Controllen: uint64(unsafe.Sizeof(r.control))}
	var read uintptr
	for errno = syscall.EINTR; errno == syscall.EINTR; {
		read, _, errno = syscall.RawSyscall(syscall.SYS_RECVMSG, fd, uintptr(unsafe.Pointer(&r.header)), 0)
	}
	r.vector.Base = nil
	if errno != 0 {
		return 0, 0, errno
	}
	if r.header.Controllen > 0 && r.control.Type == syscall.SCM_TIMESTAMPNS {
		stamp = r.control.stamp.Nano()
	}
	showRead(fd)
	return int(read), stamp, 0
}

// readError returns the error that the net package gives for the outcome of a read.
func readError(c net.Conn, n int, errno syscall.Errno) error {
	switch {
	case errno != 0:
		return &net.OpError{Op: "read", Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError("read", errno)}
	case n == 0:
		return io.EOF
	}
	return nil
}

// stamped returns s with reads that note the kernel's time of arrival.
func stamped(s socket, arrival *arrival) net.Conn {
	c := &stampedConn{Conn: Quiet(s), arrival: arrival}
	c.raw, _ = s.SyscallConn() // it fails only for a nil connection
	c.attempt = func(fd uintptr) bool {
		c.n, c.stamp, c.errno = c.receive(fd, c.buffer)
		return c.errno != syscall.EAGAIN
	}
	return c
}

type stampedConn struct {
	net.Conn
	arrival *arrival
	raw     syscall.RawConn
	attempt func(fd uintptr) (done bool)

	receiver
	buffer []byte
	n      int
	stamp  int64
	errno  syscall.Errno
}

func (c *stampedConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.buffer, c.stamp = p, 0
	err := c.raw.Read(c.attempt)
	c.buffer = nil
	c.arrival.note(c.stamp, now())
	if err != nil {
		return 0, waitError(c, "read", err)
	}
	return c.n, readError(c, c.n, c.errno)
}

// waitError returns the error that the net package gives for a wait that a deadline or a close has ended.
func waitError(c net.Conn, operation string, err error) error {
	if raw, ok := errors.AsType[*net.OpError](err); ok {
		err = raw.Err // it names the operation "raw-read" or "raw-write"
	}
	return &net.OpError{Op: operation, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}
