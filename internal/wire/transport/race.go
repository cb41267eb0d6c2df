//go:build race && linux && (amd64 || arm64) && !portable

package transport

import "syscall"

// syncWithRaceDetector makes a standard read of no bytes, from which the race detector
// learns that a raw read came after the write that it read.
func syncWithRaceDetector(fd uintptr) { _, _ = syscall.Read(int(fd), nil) }
