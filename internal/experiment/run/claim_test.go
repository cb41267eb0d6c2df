package run

import (
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestOnlyAChildsLargeLogsAreCompressed(t *testing.T) {
	large := strings.Repeat("{}\n", largeLog)
	for want, server := range map[string]string{
		"breakdown.jsonl.zst": "",
		"breakdown.jsonl":     "endpoint=proxy.test",
	} {
		p, err := claim(new(specOf(nil, server+" out="+t.TempDir())))
		if err != nil {
			t.Fatal(err)
		}
		p.records.Close()
		for name, text := range map[string]string{"breakdown.jsonl": large, "kv_0.jsonl": "{}\n", "metrics.jsonl": large} {
			testenv.WriteFile(t, filepath.Join(p.dir, name), text)
		}
		p.compressLogs()
		if got := p.find([]string{"*"}); !slices.Equal(got, []string{want, "kv_0.jsonl", "metrics.jsonl"}) {
			t.Fatalf("the folder has %v, want %s beside the others", got, want)
		}
		log, err := files.Open(filepath.Join(p.dir, want))
		if err != nil {
			t.Fatal(err)
		}
		if text, err := io.ReadAll(log); err != nil || string(text) != large {
			t.Errorf("%s reads as %d bytes of %d: %v", want, len(text), len(large), err)
		}
		log.Close()
	}
}
