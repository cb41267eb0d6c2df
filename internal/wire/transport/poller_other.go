//go:build !linux || !(amd64 || arm64) || portable

// The tag "portable" lets Linux test what other systems run.

package transport

import "net"

// A Poller takes no connection on this system, so each stream is read by its own goroutine.
type Poller struct{}

type watch struct{}

// Close does nothing.
func (*Poller) Close() {}

// WaitForPendingReads returns at once, since no stream waits for another.
func (*Poller) WaitForPendingReads() {}

func (*Poller) poll(*Response, Consumer) (polled bool, err error) { return false, nil }

// A stampedConn notes when its reads returned.
type stampedConn struct {
	net.Conn
	arrival arrival
}

func (c *stampedConn) init(s socket) { c.Conn = s }

func (c *stampedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.arrival.record(0, now())
	return n, err
}
