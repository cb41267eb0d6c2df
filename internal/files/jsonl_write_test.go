package files

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLogWritesWholeLinesOnItsInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file, err := os.Create(filepath.Join(t.TempDir(), "log"))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		written := func() string {
			synctest.Wait()
			text, _ := os.ReadFile(file.Name())
			return string(text)
		}
		log := NewLog[string](file, LogOptions{Backlog: 2, Interval: time.Second})
		log.Add("<a>")
		early := written()
		time.Sleep(time.Second)
		onTime := written()
		log.Add("b")
		if err := log.Close(); err != nil || early != "" || onTime != "\"<a>\"\n" || written() != "\"<a>\"\n\"b\"\n" {
			t.Errorf("%q at once, %q after a second, %q at the end: %v", early, onTime, written(), err)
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
		if err := log.Close(); err == nil || !strings.HasPrefix(err.Error(), "3 rows came faster") {
			t.Errorf("one row is being written and two wait, but got %v", err)
		}
	})
}
