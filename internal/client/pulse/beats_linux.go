//go:build !portable

package pulse

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// startBeats returns a file that can be read once an interval. A timer of the kernel's wakes one thread, where a ticker and a pipe wake four.
func startBeats() (beats *os.File, err error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	beats, every := os.NewFile(uintptr(fd), "beats"), unix.NsecToTimespec(int64(interval))
	if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: every, Interval: every}, nil); err != nil {
		return nil, errors.Join(err, beats.Close())
	}
	return beats, nil
}

// readBeats is read without telling the scheduler, which would wake its monitor thread.
func readBeats(fd uintptr, buffer []byte) error {
	if _, _, errno := unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer))); errno != 0 {
		return errno
	}
	return nil
}
