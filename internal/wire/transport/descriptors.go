package transport

import "golang.org/x/sys/unix"

// GrowDescriptorTable makes room for many connections at once. Linux doubles
// the table as it fills, and each time holds every dial for some 20 ms, which
// would pass for the server's time to a first token.
func GrowDescriptorTable() {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return
	}
	// Any open descriptor will do, and a failure costs only the room.
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, int(min(limit.Cur, 1<<16))-1); err == nil {
		_ = unix.Close(fd)
	}
}
