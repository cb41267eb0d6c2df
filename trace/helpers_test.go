package trace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/describe"
)

// A failer is a *testing.T or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func sample(name string) string { return filepath.Join("..", "testdata", "traces", name) }

func samples(t testing.TB) []string {
	paths, err := filepath.Glob(sample("*"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	return paths
}

func contentOf(t failer, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return string(content)
}

func writeFile(t testing.TB, folder, name, content string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustOpen(t failer, path string, options Options) *Trace {
	t.Helper()
	trace, err := Open(path, options)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return trace
}

// parse loads a trace from text, as if that were a file called "in".
func parse(text string, options Options) (*workload.Trace, error) {
	return formats.Read(context.Background(), "in", strings.NewReader(text), options.internal())
}

func mustParse(t failer, text string, options Options) *workload.Trace {
	t.Helper()
	w, err := parse(text, options)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return w
}

// model writes out everything about a workload that a replay can see, but for
// the values of hash ids.
func model(w *workload.Trace) []string {
	lines := []string{fmt.Sprint(w.BlockSize, w.Sessionless)}
	seen, models := workload.PrefixSet{}, map[workload.Model]workload.Model{0: 0}
	for s := range w.AllSessions() {
		lines = append(lines, fmt.Sprintf("session %q %v", s.ID,
			[]any{s.Number, len(s.Children), s.Async, s.Start, s.Finish, s.After, s.Delay, s.End}))
		for _, turn := range s.Turns {
			node := turn.Prefix
			if _, known := models[turn.Model]; !known { // their numbers follow the order of the rows
				models[turn.Model] = workload.Model(len(models))
			}
			turn.Prefix, turn.Model = nil, models[turn.Model]
			lines = append(lines, fmt.Sprintf("%+v", turn))
			for known := seen.Add(node); node != nil; node = node.Parent {
				lines = append(lines, fmt.Sprint("node ", node.Number, node.Blocks, node.SessionTrees, node.Shared, node.SystemPrompt))
				if node == known {
					break
				}
			}
		}
	}
	return lines
}

func native(t failer, w *workload.Trace) string {
	t.Helper()
	var text strings.Builder
	if err := formats.WriteNative(&text, w); err != nil {
		t.Fatalf("%v", err)
	}
	return text.String()
}

func requireSameModel(t failer, got, want *workload.Trace) {
	t.Helper()
	gotLines, wantLines := append(model(got), "end"), append(model(want), "end")
	for i := range wantLines {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("the workloads differ:\n got %s\nwant %s", gotLines[i], wantLines[i])
		}
	}
}

// requireRoundTrip checks that a workload, written and read again, plays the same and has the same ids.
func requireRoundTrip(t failer, w *workload.Trace) {
	t.Helper()
	again := mustParse(t, native(t, w), Options{})
	requireSameModel(t, again, w)
	before, after, seen := w.InTimeOrder(), again.InTimeOrder(), workload.PrefixSet{}
	for i, r := range before {
		other := after[i].Prefix
		for node, known := r.Prefix, seen.Add(r.Prefix); node != known; node, other = node.Parent, other.Parent {
			if !slices.Equal(node.IDs, other.IDs) {
				t.Fatalf("request %s has the ids %v, want %v", r.ChatID, other.IDs, node.IDs)
			}
		}
	}
}

// idealHits is 0 for a trace without hash ids.
func idealHits(w *workload.Trace) int64 {
	return *cmp.Or(describe.StatsOf(w).IdealHitTokens, new(int64))
}
