//go:build !linux || !(amd64 || arm64) || race || portable

package transport

import "net"

// Quiet returns c as it is. Only Linux promises the system calls that would make
// it cheaper, and the race detector must see the standard ones to know that a
// read comes after its write.
func Quiet(c socket) net.Conn { return c }
