package testenv

import "os"

// Descriptors counts the files and sockets that this process has open.
func Descriptors() int {
	entries, _ := os.ReadDir("/dev/fd") // it returns those that it could read
	return len(entries)
}
