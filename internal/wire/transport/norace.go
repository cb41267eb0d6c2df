//go:build !race && linux && (amd64 || arm64) && !portable

package transport

func syncWithRaceDetector(uintptr) {}
