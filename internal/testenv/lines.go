package testenv

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Lines writes a temporary file of the given lines, and returns its path.
func Lines(t testing.TB, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}
