//go:build !linux

package bench

// No benchmark starts the bare loop on a system without epoll.
func (load) bareLoop() { panic("the bare loop needs Linux") }
