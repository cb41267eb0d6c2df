//go:build !race && linux && (amd64 || arm64)

package transport

func showRead(uintptr) {}
