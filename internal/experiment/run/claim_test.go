package run

import (
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestOnlyAChildsLargeLogsAreCompressed(t *testing.T) {
	large := strings.Repeat("{}\n", largeLog)
	for want, server := range map[string]Server{
		"breakdown.jsonl.zst": {},
		"breakdown.jsonl":     {Config: client.Config{Endpoints: []string{"a proxy of the user's"}}},
	} {
		p, err := claim(&Spec{Out: t.TempDir(), Server: server})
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
