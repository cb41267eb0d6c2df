package trace

import (
	"bytes"
	"compress/gzip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/workload"
)

func zipped(t *testing.T, text string) string {
	var archive bytes.Buffer
	packer := gzip.NewWriter(&archive)
	if _, err := packer.Write([]byte(text)); err != nil || packer.Close() != nil {
		t.Fatal(err)
	}
	return archive.String()
}

func TestCopiesOfAFileCountOnce(t *testing.T) {
	for _, path := range samples(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, want := contentOf(t, path), workload.Reveal(mustOpen(t, path, Options{}))
			w := openTree(t, map[string]string{"a.jsonl": text[:len(text)/2], "b.jsonl.1.gz": zipped(t, text), "c.json": text})
			requireSameModel(t, w, want)
			requireNote(t, w, "skipped files that repeat another, or its start: 2")
		})
	}
}

func TestFilesThatOnlyStartAlikeAllCount(t *testing.T) {
	// They part beyond their heads, and beyond the first buffer.
	for _, common := range []int{1, 30, 3000} {
		start := strings.Repeat(timedRows("0"), common)
		w := openTree(t, map[string]string{"a.jsonl": start + timedRows("1"), "b.jsonl": start, "c.jsonl": start + timedRows("2"), "d.jsonl": start + timedRows("1")})
		if got, want := w.Totals().Requests, 2*(common+1); got != want {
			t.Errorf("got %d requests, want %d", got, want)
		}
		requireNote(t, w, "or its start: 2")
	}

	w := openTree(t, map[string]string{"a/log.jsonl": contentOf(t, sample("codex.jsonl")), "a/meta.json": "{}", "b/meta.json": "{}"})
	if notes := strings.Join(w.Notes, "\n"); !strings.Contains(notes, "that are not logs: 2") || strings.Contains(notes, "repeat") {
		t.Errorf("got the notes\n%s", notes)
	}
}

func TestATornFirstRowIsCounted(t *testing.T) {
	w := openTree(t, map[string]string{"a/0.jsonl": "{\n", "a/log.jsonl": `tokens":12}}}` + "\n" + contentOf(t, sample("codex.jsonl"))})
	requireNote(t, w, "damaged or still being written: 1")
}

func TestALogWhoseFirstRowIsBadIsStillALog(t *testing.T) {
	folder := writeTree(t, map[string]string{
		"agent.jsonl": claudeTurn("main", "", "1", 0, 100, 0),
		"spend.csv":   "startTime,prompt_tokens,completion_tokens,spend\n1800000000,10,5,0,stray\n1800000001,10,5,0\n",
	})
	if _, err := Open(folder, Options{}); err == nil || !strings.Contains(err.Error(), "spend.csv:2: 5 cells under a header of 4") {
		t.Errorf("got %v, want the bad row to be named", err)
	}
	if got := mustOpen(t, folder, Options{SkipBadRows: true}).Size().Requests; got != 2 {
		t.Errorf("got %d requests without the bad row, want 2", got)
	}
}
