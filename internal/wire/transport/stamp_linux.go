//go:build (amd64 || arm64) && !portable

package transport

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// receive reads without blocking, and without telling the scheduler; see Quiet.
// The stamp is that of the last segment read, or 0.
func receive(fd uintptr, p []byte) (n int, stamp int64, errno syscall.Errno) {
	var control struct {
		syscall.Cmsghdr
		stamp syscall.Timespec
	}
	vector := syscall.Iovec{Base: &p[0], Len: uint64(len(p))}
	header := syscall.Msghdr{Iov: &vector, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&control)), Controllen: uint64(unsafe.Sizeof(control))}
	var read uintptr
	for errno = syscall.EINTR; errno == syscall.EINTR; {
		read, _, errno = syscall.RawSyscall(syscall.SYS_RECVMSG, fd, uintptr(unsafe.Pointer(&header)), 0)
	}
	if errno != 0 {
		return 0, 0, errno
	}
	if header.Controllen > 0 && control.Type == syscall.SCM_TIMESTAMPNS {
		stamp = control.stamp.Nano()
	}
	syncWithRaceDetector(fd)
	return int(read), stamp, 0
}

// errDrained ends a read of a lent socket that has no more bytes for now. It is a
// temporary error, so TLS can be read again.
const errDrained = syscall.EAGAIN

// A stampedConn notes the kernel's time of arrival at each read.
type stampedConn struct {
	arrival arrival

	// lent is the descriptor while a loop has the socket, and else -1. No call on it blocks. readsLeft
	// bounds its system calls, and filled reports that one of them filled the buffer.
	lent, readsLeft int
	filled          bool

	buffer []byte
	n      int
	stamp  int64
	errno  syscall.Errno

	net.Conn
	raw       syscall.RawConn
	whenReady func(fd uintptr) (done bool) // attempt, bound once so that a read allocates nothing
}

func (c *stampedConn) attempt(fd uintptr) (done bool) {
	c.n, c.stamp, c.errno = receive(fd, c.buffer)
	return c.errno != syscall.EAGAIN
}

func (c *stampedConn) init(s socket) {
	c.whenReady = c.attempt
	c.attach(s)
	// If this fails, a read is timed when it returns.
	_ = c.raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_TIMESTAMPNS, 1) })
}

// attach has reads and writes go to a socket that the runtime waits for.
func (c *stampedConn) attach(s socket) {
	c.Conn, c.lent = Quiet(s), -1
	c.raw, _ = s.SyscallConn() // it fails only for a nil connection
}

func (c *stampedConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.buffer, c.stamp = p, 0
	var err error
	if c.lent < 0 {
		err = c.raw.Read(c.whenReady)
	} else if !c.readLent() {
		c.buffer = nil
		return 0, errDrained
	}
	c.buffer = nil
	c.arrival.record(c.stamp, now())
	switch {
	case err != nil:
		return 0, opError(c, "read", err)
	case c.errno != 0:
		return 0, opError(c, "read", os.NewSyscallError("read", c.errno))
	case c.n == 0:
		return 0, io.EOF
	}
	return c.n, nil
}

// readLent reports whether a read has been made. A short one has emptied the
// socket, which spares the call that would find nothing.
func (c *stampedConn) readLent() bool {
	if c.readsLeft == 0 || !c.attempt(uintptr(c.lent)) {
		return false
	}
	c.readsLeft--
	if c.n < len(c.buffer) {
		c.readsLeft = 0
	} else {
		c.filled = true
	}
	return true
}

// Write is called on a lent socket only by TLS, for the few bytes that answer a change of keys.
func (c *stampedConn) Write(p []byte) (int, error) {
	if c.lent < 0 {
		return c.Conn.Write(p)
	}
	n, err := syscall.Write(c.lent, p)
	return max(0, n), err
}

// opError returns the error that the net package gives for a failed read or write.
func opError(c net.Conn, operation string, err error) error {
	if raw, ok := errors.AsType[*net.OpError](err); ok {
		err = raw.Err // it names the operation "raw-read" or "raw-write"
	}
	return &net.OpError{Op: operation, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}
