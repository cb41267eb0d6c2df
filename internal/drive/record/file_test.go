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

	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire/openai"
)

func observe(r *Recorder, texts ...string) {
	body := []byte(chat(texts...))
	r.Observe(proxy.Observed{API: openai.Chat{}, Body: body}).End(schema.Finished)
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
	testenv.Eventually(t, "the first row", func() bool { return r.rows.bytes.Load() > 0 })
	r.rows.bytes.Add(maxRowBytes - r.rows.bytes.Load() - 9*rowSize(&recording.Row{Parts: []recording.Part{{Chunks: []recording.Hash{1}}}}))
	for range 30 {
		observe(r, "hi")
	}
	testenv.Eventually(t, "the drops", func() bool { return r.Counts().Dropped[recording.DropBacklog] == 21 })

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

// The bodies' pages are never touched, and nothing is hashed until all requests have ended.
func TestBacklogHoldsWhatWasOpenAtOnceAndThenUsageOnly(t *testing.T) {
	const together, size = 1000, 400_000
	r, body := newRecorder(func(string) {}), append(make([]byte, 0, size), chat("hi")...)
	begin := func() proxy.Watcher { return r.Observe(proxy.Observed{API: openai.Chat{}, Body: body}) }
	end := func(w proxy.Watcher) {
		w.Piece([]byte(chatStream))
		w.End(schema.Finished)
	}
	var streams []proxy.Watcher
	for range together {
		streams = append(streams, begin())
	}
	for _, stream := range streams {
		end(stream)
	}
	for range maxBacklog {
		end(begin())
	}
	if held := r.ended.bytes.Load(); held > together*size+2*spareBytes {
		t.Errorf("the backlog holds %d bytes", held)
	}
	dropped := r.Counts().Dropped
	equal(t, "causes", fmt.Sprint(len(dropped), dropped[recording.DropCPU] > 0), "1 true")
	fails(t, r.incomplete(0), "too little CPU")

	encoder, withoutPrompt := recording.NewEncoder(recording.Key{1}), 0
	for i := range 2 * together {
		row, _ := (<-r.ended.items).item.row(encoder)
		if len(row.Parts) == 0 {
			withoutPrompt++
		}
		if *row.InputTokens != 30 || (i < together && withoutPrompt > 0) {
			t.Fatalf("row %d is %+v", i, row)
		}
	}
	equal(t, "some rows have only usage", withoutPrompt > 0, true)
}

func TestHugeBodyIsNotBlamedOnTheDisk(t *testing.T) {
	r := open(t, newPath(t))
	huge := append(make([]byte, 0, 8*spareBytes), chat("hi")...) // its pages are never touched
	for _, body := range [][]byte{huge, huge[:cap(huge)]} {
		r.Observe(proxy.Observed{API: openai.Chat{}, Body: body}).End(schema.Finished)
	}
	equal(t, "error", r.Close(), nil)
	equal(t, "counts", fmt.Sprint(r.Counts()), "{1 1 0 map[unreadable:1]}")
}

func TestDiskThatTakesNothingDoesNotKeepTheRecorderFromStopping(t *testing.T) {
	r, pipe := stall(t)
	r.closeTime = time.Millisecond
	fails(t, r.Close(), "the recording is incomplete")
	go func() { _, _ = io.Copy(io.Discard, pipe) }() // until the pipe is closed
	<-r.done
}

func TestOnlyARecordingUnderTheSameKeyIsContinued(t *testing.T) {
	path := newPath(t)
	first := open(t, path)
	observe(first, "a")
	equal(t, "error", first.Close(), nil)
	row := string(testenv.Must(os.ReadFile(path)))

	_, err := Open(path, recording.Key{2}, nil)
	equal(t, "the other key is refused", errors.Is(err, errOtherKey), true)
	for content, continued := range map[string]bool{row + row[:50]: true, row[:5]: true, "\n" + row: false, `{"timestamp":0}`: false, `{"recording":2,`: false} {
		equal(t, "error", os.WriteFile(path, []byte(content), 0o600), nil)
		r, err := Open(path, recording.Key{1}, nil)
		if continued {
			equal(t, "error", err, nil)
			observe(r, "a")
			equal(t, "error", r.Close(), nil)
			equal(t, "the new row has a line", strings.HasPrefix(string(testenv.Must(os.ReadFile(path))), content+"\n"+row[:40]), true)
		} else {
			fails(t, err, "is not a recording")
			equal(t, "content", string(testenv.Must(os.ReadFile(path))), content)
		}
	}
}

func modeOf(path string) os.FileMode { return testenv.Must(os.Stat(path)).Mode() }

func TestNewRecordingIsItsOwnersOnly(t *testing.T) {
	for before, want := range map[os.FileMode]os.FileMode{0: 0o600, 0o644: 0o600, 0o640: 0o640} {
		path := newPath(t)
		if before != 0 {
			equal(t, "error", errors.Join(os.WriteFile(path, nil, before), os.Chmod(path, before)), nil)
		}
		equal(t, "error", open(t, path).Close(), nil)
		equal(t, "mode", modeOf(path), want)
	}
}

func TestKeyIsMadeOnceAndKeptPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "key")
	made, created, err := loadKey(path)
	if !created || err != nil || made == (recording.Key{}) {
		t.Fatalf("made %x, %v, %v", made, created, err)
	}
	equal(t, "mode", testenv.Must(os.Stat(path)).Mode().Perm(), 0o600)
	for _, spelling := range []string{"%x\n", "\ufeff%X\r\n\r\n"} {
		equal(t, "error", os.WriteFile(path, fmt.Appendf(nil, spelling, made), 0o600), nil)
		if read, created, err := loadKey(path); read != made || created || err != nil {
			t.Errorf("%q gave %x, %v, %v", spelling, read, created, err)
		}
	}
	equal(t, "error", os.Chmod(path, 0o644), nil)
	_, _, err = loadKey(path)
	equal(t, "error and mode of a copy", fmt.Sprint(err, modeOf(path)), "<nil> -rw-------")
	for _, content := range []string{"", "abcd", "a password"} {
		equal(t, "error", os.WriteFile(path, []byte(content), 0o600), nil)
		_, _, err := loadKey(path)
		fails(t, err, "does not hold a key of 64 hex digits")
	}
}
