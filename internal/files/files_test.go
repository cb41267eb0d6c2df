package files

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func text(content string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, content)
		return err
	}
}

func read(path string) (string, error) {
	file, err := Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	return string(content), err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCompressionFollowsTheNameOutAndTheContentIn(t *testing.T) {
	for name, magic := range map[string]string{"a.gz": "\x1f\x8b", "a.ZST": "\x28\xb5\x2f\xfd", "a.txt": ""} {
		for written, want := range map[string]string{"": "", "é\n": "é\n", "\xef\xbb\xbfé": "é", "\xff\xfe\xe9\x00": "é"} {
			path := filepath.Join(t.TempDir(), name)
			must(t, Create(t.Context(), path, text(written)))
			must(t, os.Rename(path, path+".renamed"))
			raw, _ := os.ReadFile(path + ".renamed")
			if got, err := read(path + ".renamed"); got != want || err != nil || !strings.HasPrefix(string(raw), magic) {
				t.Errorf("%s with %q holds %q, and reads as %q, %v", name, written, raw, got, err)
			}
		}
	}
}

func TestEveryCutOfAnArchiveIsNamed(t *testing.T) {
	for _, name := range []string{"a.gz", "a.zst"} {
		path := filepath.Join(t.TempDir(), name)
		must(t, Create(t.Context(), path, text(strings.Repeat("a row\n", 100))))
		whole, _ := os.ReadFile(path)
		for size := 4; size < len(whole); size++ {
			must(t, os.WriteFile(path, whole[:size], 0o600))
			if _, err := read(path); !errors.Is(err, ErrCutOff) {
				t.Errorf("%s cut at %d of %d: got %v", name, size, len(whole), err)
			}
		}
		whole[len(whole)-1]++
		must(t, os.WriteFile(path, whole, 0o600))
		if _, err := read(path); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("%s with a byte changed: got %v", name, err)
		}
	}
}

func TestFailedCreateLeavesWhatWasThere(t *testing.T) {
	for _, name := range []string{"a.txt", "a.gz", "a.zst"} {
		folder := t.TempDir()
		path := filepath.Join(folder, name)
		must(t, Create(t.Context(), path, text("old")))
		ctx, cancel := context.WithCancel(t.Context())
		failed := Create(ctx, path, func(w io.Writer) error { return errors.Join(text("new")(w), syscall.ENOSPC) })
		cancelled := Create(ctx, path, func(w io.Writer) error { cancel(); return text("new")(w) })
		cancel()
		if !errors.Is(failed, syscall.ENOSPC) || !errors.Is(failed, ErrWrite) || !errors.Is(cancelled, context.Canceled) {
			t.Errorf("%s: got %v and %v", name, failed, cancelled)
		}
		entries, _ := os.ReadDir(folder)
		if got, _ := read(path); got != "old" || len(entries) != 1 {
			t.Errorf("%s holds %q, among %v", name, got, entries)
		}
	}
}

func TestCreateWritesThroughLinksAndPipes(t *testing.T) {
	folder := t.TempDir()
	target, link, pipe := filepath.Join(folder, "target"), filepath.Join(folder, "link"), filepath.Join(folder, "pipe")
	must(t, errors.Join(os.WriteFile(target, nil, 0o600), os.Symlink(target, link), syscall.Mkfifo(pipe, 0o600)))
	must(t, Create(t.Context(), link, text("linked")))
	if got, _ := read(target); got != "linked" {
		t.Errorf("the link's target holds %q", got)
	}

	done := make(chan error)
	go func() { done <- Create(t.Context(), pipe, text("piped")) }()
	if got, err := read(pipe); got != "piped" || err != nil {
		t.Errorf("the pipe gave %q, %v", got, err)
	}
	must(t, <-done)
}
