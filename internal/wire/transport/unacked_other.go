//go:build !linux

package transport

// hasUnacknowledged reports false: only Linux is known to keep the count once the peer has closed.
func hasUnacknowledged(socket) bool { return false }
