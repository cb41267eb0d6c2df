package transport

import "golang.org/x/sys/unix"

// hasUnacknowledged reports whether the peer's kernel has yet to confirm some of what was written.
func hasUnacknowledged(s socket) bool {
	bytes := 0
	if raw, err := s.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { bytes, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) }) // 0 after an error
	}
	return bytes > 0
}
