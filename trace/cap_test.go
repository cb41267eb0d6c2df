package trace

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/describe"
)

func mustCap(t *testing.T, src string, maxTurns int, options Options) (string, CapResult) {
	t.Helper()
	dst := filepath.Join(t.TempDir(), "capped.jsonl")
	result, err := Cap(t.Context(), dst, src, maxTurns, options)
	if err != nil {
		t.Fatal(err)
	}
	return contentOf(t, dst), result
}

func TestCapKeepsRowsUnchangedAndInOrder(t *testing.T) {
	third, second := nativeRow(3, 2, 2, ""), `{ "extra": [1, "é"], "chat_id": 2, "parent_chat_id": 1, "timestamp": 1.00, "input_length": 10, "output_length": 1 }`+"\n"
	first, other := nativeRow(1, -1, 0, ""), nativeRow(4, -1, 0.5, "")
	src := writeFile(t, t.TempDir(), "in.jsonl", third+second+"{torn\n"+first+first+other)
	got, result := mustCap(t, src, 2, Options{SkipBadRows: true})
	if want := second + first + other; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if before, after := result.Before, result.After; before.Requests != 4 || after.Requests != 3 || after.InputTokens != 30 || *after.Sessions != 2 {
		t.Errorf("got %+v", result)
	}

	if got, result := mustCap(t, sample("mooncake.jsonl"), 1, Options{}); got != contentOf(t, sample("mooncake.jsonl")) || !strings.Contains(fmt.Sprint(result.Notes), "has no sessions") {
		t.Errorf("a trace without sessions came out as\n%swith the notes %q", got, result.Notes)
	}
}

func TestCapKeepsTheSubagentsThatKeptTurnsLaunch(t *testing.T) {
	child := func(chat int, at float64, session, parent string) string {
		return nativeRow(chat, -1, at, `,"session_id":"`+session+`","parent_session_id":"`+parent+`"`)
	}
	kept := nativeRow(1, -1, 0, `,"session_id":"main"`) + child(2, 1, "early", "main") + child(3, 2, "early", "main") + child(4, 2.5, "nested", "early")
	dropped := nativeRow(5, 1, 5, `,"session_id":"main"`) + child(6, 6, "late", "main") + child(7, 7, "below", "late")
	if got, _ := mustCap(t, writeFile(t, t.TempDir(), "in.jsonl", kept+dropped), 1, Options{}); got != kept {
		t.Errorf("got\n%swant\n%s", got, kept)
	}
}

func TestCapEveryFormat(t *testing.T) {
	for _, path := range samples(t) {
		original := workload.Reveal(mustOpen(t, path, Options{}))
		whole, _ := mustCap(t, path, 100, Options{})
		requireSameModel(t, mustParse(t, whole, Options{}), original)

		text, result := mustCap(t, path, 1, Options{})
		capped := mustParse(t, text, Options{})
		if size := describe.SizeOf(capped); size.Requests != result.After.Requests || size.InputTokens != result.After.InputTokens ||
			len(capped.Sessions) != len(original.Sessions) ||
			slices.ContainsFunc(capped.Sessions, func(s *workload.Session) bool { return len(s.Turns) != 1 }) {
			t.Errorf("%s: reported %+v, and wrote\n%s", path, result.After, outline(capped))
		}
	}
}

func TestCapOntoItsInput(t *testing.T) {
	content := contentOf(t, sample("bailian.jsonl"))
	path := writeFile(t, t.TempDir(), "trace.jsonl", content)
	if _, err := Cap(t.Context(), path, path, 0, Options{}); err == nil || contentOf(t, path) != content {
		t.Fatalf("a cap of 0 gave %v", err)
	}
	if _, err := Cap(t.Context(), path, path, 2, Options{}); err != nil {
		t.Fatal(err)
	}
	if got, want := contentOf(t, path), strings.Join(strings.SplitAfter(content, "\n")[:4], ""); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
