package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/turnload/turnload/internal/wire/transport"
)

// acceptPause is the wait for a descriptor to become free.
const acceptPause = 50 * time.Millisecond

// ErrAddress reports an address that no machine could listen on.
var ErrAddress = errors.New("write the address as host:port, with a port from 0 to 65535")

// A Listener is an open TCP port.
type Listener struct {
	*net.TCPListener
	host string       // as it was given
	open atomic.Int64 // connections, idle or busy

	mu        sync.Mutex
	idleSince map[net.Conn]time.Time // of the connections that wait for a request
}

// Listen opens "host:port". Without a host, as in ":8000" or "8000", it
// listens on loopback; port 0 picks a free one.
func Listen(address string) (*Listener, error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil || port == "" {
		return nil, ErrAddress
	}
	if host == "" {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%w; choose another port, or 0 for any free one", err)
	}
	if err != nil {
		return nil, err
	}
	return &Listener{TCPListener: listener.(*net.TCPListener), host: host, idleSince: make(map[net.Conn]time.Time)}, nil
}

// Port returns the port that was opened.
func (l *Listener) Port() int { return l.Addr().(*net.TCPAddr).Port }

// URL returns where a client on this machine finds the listener.
func (l *Listener) URL() string {
	address := *l.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}

// An acceptor hands out connections that are closed when abort ends.
type acceptor struct {
	*Listener
	abort      context.Context
	onShortage func(error)
}

// Accept outlasts a shortage of descriptors, on which fasthttp would stop serving.
func (a acceptor) Accept() (net.Conn, error) {
	for {
		socket, err := a.AcceptTCP()
		if err == nil {
			detach := context.AfterFunc(a.abort, func() { socket.Close() })
			return &conn{Conn: transport.Quiet(socket), socket: socket, detach: detach}, nil
		}
		if !transport.IsClientLimit(err) {
			return nil, err
		}
		if a.onShortage != nil {
			a.onShortage(err)
		}
		a.CloseIdle()
		time.Sleep(acceptPause)
	}
}
