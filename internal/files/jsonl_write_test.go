package files

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestLogWritesWholeLinesOnItsInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var file bytes.Buffer
		log := NewLog[string](&file, LogOptions{Backlog: 2, Interval: time.Second})
		log.Add("<a>")
		synctest.Wait()
		early := file.Len()
		time.Sleep(time.Second)
		synctest.Wait()
		onTime := file.String()
		log.Add("b")
		if err := log.Close(); err != nil || early != 0 || onTime != "\"<a>\"\n" || file.String() != "\"<a>\"\n\"b\"\n" {
			t.Errorf("%d bytes at once, %q after a second, %q at the end: %v", early, onTime, &file, err)
		}
	})
}

func TestLogCountsWhatAStalledDiskCosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, file := io.Pipe()
		log := NewLog[int](file, LogOptions{Backlog: 2})
		for row := range 6 {
			log.Add(row)
			synctest.Wait()
		}
		go io.Copy(io.Discard, disk) //nolint:errcheck // it ends with the pipe
		defer file.Close()
		if err := log.Close(); !errors.Is(err, ErrDropped) || err.Error()[:6] != "3 rows" {
			t.Errorf("one row is being written and two wait, but got %v", err)
		}
	})
}
