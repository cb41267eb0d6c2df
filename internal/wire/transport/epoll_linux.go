//go:build (amd64 || arm64) && !portable

package transport

import (
	"syscall"
	"unsafe"
)

// An epoll is an epoll instance, and a buffer for its events.
type epoll struct {
	fd     int
	events [256]syscall.EpollEvent
}

func (e *epoll) add(fd int) error {
	return syscall.EpollCtl(e.fd, syscall.EPOLL_CTL_ADD, fd, &syscall.EpollEvent{Events: syscall.EPOLLIN, Fd: int32(fd)})
}

func (e *epoll) remove(fd int) {
	_ = syscall.EpollCtl(e.fd, syscall.EPOLL_CTL_DEL, fd, nil) // it was added, and is open
}

// readyEvents returns the events of an instance, without waiting.
func readyEvents(epoll uintptr, room []syscall.EpollEvent) []syscall.EpollEvent {
	n, _, errno := syscall.RawSyscall6(syscall.SYS_EPOLL_PWAIT, epoll, uintptr(unsafe.Pointer(&room[0])), uintptr(len(room)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return room[:n]
}
