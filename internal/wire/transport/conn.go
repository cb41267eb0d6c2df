package transport

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

// readBufferSize holds the headers of nearly every response, and many token events.
const readBufferSize = 2 << 10

// A DialError reports that no connection was made, so the server saw nothing.
type DialError struct{ Err error }

func (e *DialError) Error() string { return e.Err.Error() }
func (e *DialError) Unwrap() error { return e.Err }

// IsClientLimit reports whether err means that this process ran out of
// descriptors or ports, which is no fault of the server.
func IsClientLimit(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) ||
		errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, syscall.ENOBUFS)
}

// A socket is a TCP connection. Closing it never blocks, unlike closing TLS.
type socket interface {
	net.Conn
	syscall.Conn
}

// A conn is a connection that notes when its bytes arrived.
type conn struct {
	net.Conn       // what HTTP runs on: tcp, or TLS over it
	received int   // bytes of the current response
	readErr  error // fasthttp hides the cause of a failed read
	tcp      stampedConn
	// closedUnread reports, after an exchange has failed, that the server never had the whole request.
	closedUnread bool

	reader    *bufio.Reader // nil while it is idle or a Poller has it
	idleSince time.Time

	// mu guards against a close while a Poller takes or returns the socket.
	mu     sync.Mutex
	socket socket // nil while a Poller has it
	closed bool
}

func dial(ctx context.Context, address string, config *tls.Config, timeout time.Duration) (*conn, error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	var dialer net.Dialer
	tcp, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, &DialError{explainAddress(explainLookup(err))}
	}
	c := &conn{socket: tcp.(*net.TCPConn)}
	c.tcp.init(c.socket)
	c.Conn = &c.tcp
	if config != nil {
		secure := tls.Client(c.Conn, config)
		if err := secure.HandshakeContext(ctx); err != nil {
			c.close()
			return nil, &DialError{err}
		}
		c.Conn = secure
	}
	return c, nil
}

// explainLookup finds the true cause of a name lookup that failed for want of a
// descriptor: the resolver reports that as an unknown host.
func explainLookup(err error) error {
	if _, ok := errors.AsType[*net.DNSError](err); !ok {
		return err
	}
	fd, socketErr := syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM, 0)
	if socketErr != nil {
		return errors.Join(socketErr, err)
	}
	_ = syscall.Close(fd) // never used
	return err
}

// explainAddress tells a machine with no address to connect from, as for ::1 in
// a container without IPv6, from one that is out of ports: both get the same
// error. Connecting a UDP socket sends nothing and takes no TCP port.
func explainAddress(err error) error {
	failed, ok := errors.AsType[*net.OpError](err)
	if !ok || failed.Addr == nil || !errors.Is(err, syscall.EADDRNOTAVAIL) {
		return err
	}
	socket, udpErr := net.Dial("udp", failed.Addr.String())
	if udpErr == nil {
		socket.Close()
	} else if errors.Is(udpErr, syscall.EADDRNOTAVAIL) {
		return fmt.Errorf("dial tcp %s: this machine has no address to reach it from", failed.Addr)
	}
	return err
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received += n
	c.readErr = err
	return n, err
}

func (c *conn) isTLS() bool {
	_, secure := c.Conn.(*tls.Conn)
	return secure
}

// usable reports whether an idle connection is open and has no unread bytes. A TLS 1.3
// connection that has served no request may have some: its session tickets.
func (c *conn) usable() bool {
	pending, closed := Peek(c.socket)
	return !closed && (!pending || (c.isTLS() && c.received == 0))
}

// growReader makes room for a longer header.
func (c *conn) growReader() {
	held, _ := c.reader.Peek(c.reader.Buffered()) // neither Peek has to read the connection
	c.reader = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(held), c), 4*c.reader.Size())
	_, _ = c.reader.Peek(len(held))
}

func (c *conn) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.socket != nil {
		c.socket.Close()
	}
}

// Peek looks at a TCP connection without consuming anything or blocking. It
// reports whether bytes are waiting, and whether the peer has gone.
func Peek(c syscall.Conn) (pending, closed bool) {
	raw, err := c.SyscallConn()
	if err != nil {
		return false, true
	}
	err = raw.Control(func(fd uintptr) {
		var b [1]byte
		n, _, err := syscall.Recvfrom(int(fd), b[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
		pending = n > 0
		closed = !pending && !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR)
	})
	return pending, closed || err != nil
}
