package peers

import (
	"io"
	"net"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A stampingListener's connections are stampedConns.
type stampingListener struct{ *net.TCPListener }

// A stampedConn notes when the kernel received the bytes of its last read.
type stampedConn struct {
	*net.TCPConn
	arrivedUnixNano atomic.Int64
}

// stampArrivals is inherited by the listener's connections, so it holds for bytes that come before they are accepted.
func stampArrivals(l *net.TCPListener) (_ stampingListener, err error) {
	raw, _ := l.SyscallConn() // it and Control fail only for a closed listener
	_ = raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1) })
	return stampingListener{l}, err
}

func (l stampingListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	return &stampedConn{TCPConn: conn}, err
}

func (c *stampedConn) Read(p []byte) (n int, err error) {
	var control struct {
		unix.Cmsghdr
		stamp unix.Timespec
	}
	raw, _ := c.SyscallConn() // it fails only for a nil connection
	if waitErr := raw.Read(func(fd uintptr) bool {
		n, _, _, _, err = unix.Recvmsg(int(fd), p, unsafe.Slice((*byte)(unsafe.Pointer(&control)), unsafe.Sizeof(control)), 0)
		return err != unix.EAGAIN //nolint:errorlint // an errno comes bare
	}); waitErr != nil {
		return 0, waitErr
	}
	if err != nil || n == 0 {
		return 0, io.EOF
	}
	c.arrivedUnixNano.Store(control.stamp.Nano())
	return n, nil
}
