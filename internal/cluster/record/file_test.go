package record

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/cluster/proxy"
	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/load/recording"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire/openai"
)

func observe(r *Recorder, texts ...string) {
	body := []byte(chat(texts...))
	r.Observe(proxy.Observed{API: openai.Chat{}, Body: body}).End(folder.Finished)
}

func open(t *testing.T, path string) *Recorder {
	return testenv.Must(Open(path, recording.Key{1}, func(string) {}))
}

// stall opens a recorder on a pipe that nobody reads, and gives it a row that is too large for the pipe.
func stall(t *testing.T) (r *Recorder, pipe *os.File) {
	path := newPath(t)
	equal(t, "error", syscall.Mkfifo(path, 0o600), nil)
	r = open(t, path)
	pipe = testenv.Must(os.Open(path))
	t.Cleanup(func() { pipe.Close() })
	observe(r, strings.Split(strings.Repeat("x", 20_000), "")...)
	return r, pipe
}

func TestSlowDiskCostsCountedRowsAndBoundedMemory(t *testing.T) {
	r, pipe := stall(t)
	body := append(make([]byte, 0, maxBacklogBytes/10), chat("hi")...)
	for range 30 {
		r.Observe(proxy.Observed{API: openai.Chat{}, Body: body}).End(folder.Finished)
	}
	equal(t, "rows dropped", r.Counts().Dropped[recording.DropBacklog], 21)

	closed := make(chan error)
	go func() { closed <- r.Close() }()
	requests, dropped := 0, 0
	for row, err := range files.ReadJSONLines[recording.Row](pipe, nil) {
		equal(t, "error", err, nil)
		dropped += row.DroppedRows
		requests += max(row.DroppedRows, 1)
	}
	equal(t, "requests and drops in the file", [2]int{requests, dropped}, [2]int{31, 21})
	fails(t, <-closed, "for 21 of its rows")
}

func TestHugeBodyIsNotBlamedOnTheDisk(t *testing.T) {
	r := open(t, newPath(t))
	huge := append(make([]byte, 0, 2*maxBacklogBytes), chat("hi")...) // its pages are never touched
	for _, body := range [][]byte{huge, huge[:cap(huge)]} {
		r.Observe(proxy.Observed{API: openai.Chat{}, Body: body}).End(folder.Finished)
	}
	equal(t, "error", r.Close(), nil)
	equal(t, "counts", fmt.Sprint(r.Counts()), "{1 1 map[unreadable:1]}")
}

func TestDiskThatTakesNothingDoesNotKeepTheRecorderFromStopping(t *testing.T) {
	r, pipe := stall(t)
	r.closeTime = time.Millisecond
	fails(t, r.Close(), "the recording is incomplete")
	go func() { _, _ = io.Copy(io.Discard, pipe) }() // until the pipe is closed
	<-r.done
}

func TestRowsStandAloneAfterTheFileIsEmptied(t *testing.T) {
	path := newPath(t)
	r := open(t, path)
	observe(r, "a")
	testenv.Eventually(t, "a row", func() bool { return r.Counts().Recorded == 1 })
	equal(t, "error", os.Truncate(path, 0), nil)
	observe(r, "a", "b")
	equal(t, "error", r.Close(), nil)
	row := readRows(t, path)[0]
	equal(t, "base and parts", fmt.Sprint(row.Base, len(row.Parts)), "0 2")
}

func TestOnlyARecordingUnderTheSameKeyIsContinued(t *testing.T) {
	path := newPath(t)
	first := open(t, path)
	observe(first, "a")
	_, err := Open(path, recording.Key{1}, nil)
	fails(t, err, "another recorder is writing")
	equal(t, "error", first.Close(), nil)
	row := string(testenv.Must(os.ReadFile(path)))

	_, err = Open(path, recording.Key{2}, nil)
	equal(t, "the other key is refused", errors.Is(err, ErrOtherKey), true)
	for content, continued := range map[string]bool{row + row[:50]: true, row[:5]: true, "\n" + row: false, `{"timestamp":0}`: false, `{"recording":2,`: false} {
		equal(t, "error", os.WriteFile(path, []byte(content), 0o600), nil)
		r, err := Open(path, recording.Key{1}, nil)
		if continued {
			equal(t, "error", errors.Join(err, r.Close()), nil)
			content += "\n"
		} else {
			fails(t, err, "is not a recording")
		}
		equal(t, "content", string(testenv.Must(os.ReadFile(path))), content)
	}
}

func TestKeyIsMadeOnceAndKeptPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "key")
	made, created, err := LoadKey(path)
	if !created || err != nil || made == (recording.Key{}) {
		t.Fatalf("made %x, %v, %v", made, created, err)
	}
	equal(t, "mode", testenv.Must(os.Stat(path)).Mode().Perm(), 0o600)
	for _, spelling := range []string{"%x\n", "\ufeff%X\r\n\r\n"} {
		equal(t, "error", os.WriteFile(path, fmt.Appendf(nil, spelling, made), 0o600), nil)
		if read, created, err := LoadKey(path); read != made || created || err != nil {
			t.Errorf("%q gave %x, %v, %v", spelling, read, created, err)
		}
	}
	for _, content := range []string{"", "abcd", "a password"} {
		equal(t, "error", os.WriteFile(path, []byte(content), 0o600), nil)
		_, _, err := LoadKey(path)
		fails(t, err, "does not hold a key of 64 hex digits")
	}
}
