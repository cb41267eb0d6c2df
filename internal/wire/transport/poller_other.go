//go:build !linux || !(amd64 || arm64)

package transport

import "net"

// A Poller takes no connection on this system, so each stream is read by its own goroutine.
type Poller struct{}

// NewPoller returns a Poller.
func NewPoller() *Poller { return new(Poller) }

// Close does nothing.
func (*Poller) Close() {}

func (*Poller) poll(*Response, Consumer) (polled bool, err error) { return false, nil }

func askForStamps(socket) {}

// stamped returns s with reads that note when they returned.
func stamped(s socket, arrival *arrival) net.Conn { return stampedConn{s, arrival} }

type stampedConn struct {
	net.Conn
	arrival *arrival
}

func (c stampedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.arrival.note(0, now())
	return n, err
}
