package transport

import "golang.org/x/sys/unix"

// DescriptorLimit returns how many descriptors the process may have, counting no further than 65,536.
func DescriptorLimit() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // it fails only on a bad argument
	return int(min(limit.Cur, 1<<16))
}

// GrowDescriptorTable makes room for many connections at once. Linux doubles
// the table as it fills, and each time holds every dial for some 20 ms, which
// would pass for the server's time to a first token.
func GrowDescriptorTable() {
	// Any open descriptor will do, and a failure costs only the room.
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, DescriptorLimit()-1); err == nil {
		_ = unix.Close(fd)
	}
}
