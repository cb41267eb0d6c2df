package testenv

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// WriteFile writes a file that only its owner may read, and returns its path.
func WriteFile[T string | []byte](t testing.TB, path string, content T) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Lines writes a temporary file of the given lines, and returns its path.
func Lines(t testing.TB, lines ...string) string {
	t.Helper()
	return WriteFile(t, filepath.Join(t.TempDir(), "trace.jsonl"), strings.Join(lines, "\n")+"\n")
}

// Descriptors counts the files and sockets that this process has open.
func Descriptors() int {
	entries, _ := os.ReadDir("/dev/fd") // it returns those that it could read
	return len(entries)
}
