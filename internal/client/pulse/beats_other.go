//go:build !linux || portable

package pulse

import (
	"os"
	"syscall"
	"time"
)

// startBeats returns a file that can be read once an interval.
func startBeats() (beats *os.File, err error) {
	beats, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	go func() {
		defer w.Close()
		for range time.Tick(interval) {
			if _, err := w.Write([]byte{0}); err != nil {
				return // the reader has closed its end
			}
		}
	}()
	return beats, nil
}

func readBeats(fd uintptr, buffer []byte) error {
	_, err := syscall.Read(int(fd), buffer)
	return err
}
