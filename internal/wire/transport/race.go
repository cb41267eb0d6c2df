//go:build race && linux && (amd64 || arm64) && !portable

package transport

import "syscall"

// showRead makes a standard read of no bytes, from which the race detector
// learns that a raw read came after the write that it read.
func showRead(fd uintptr) { _, _ = syscall.Read(int(fd), nil) }
