package trace

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/workload"
)

// withoutIDs returns a copy of a workload with no names, which a replay only repeats in its records.
func withoutIDs(w *workload.Trace) *workload.Trace {
	return w.Edit(func(w *workload.Trace) {
		for session := range w.AllSessions() {
			session.ID = ""
		}
		for turn := range w.AllTurns() {
			turn.ChatID, turn.Type = "", ""
		}
	})
}

func TestRenumberedTracesPlayTheSame(t *testing.T) {
	anyText, ownText := regexp.MustCompile(`"[^"]*":?`), regexp.MustCompile(`^"([a-z_]+":|(s\d+(/agent\d+)*|type\d+|model\d+|side_call|subagent)")$`)
	for _, path := range samples(t) {
		trace, out := mustOpen(t, path, Options{}), filepath.Join(t.TempDir(), "out.jsonl")
		before := native(t, workload.Reveal(trace))
		if err := trace.SaveRenumbered(t.Context(), out); err != nil {
			t.Fatal(err)
		}
		for _, text := range anyText.FindAllString(contentOf(t, out), -1) {
			if !ownText.MatchString(text) {
				t.Errorf("%s: %s is left", path, text)
			}
		}
		requireSameModel(t, withoutIDs(workload.Reveal(mustOpen(t, out, Options{}))), withoutIDs(workload.Reveal(trace)))
		if native(t, workload.Reveal(trace)) != before {
			t.Errorf("%s: saving changed the trace", path)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		w := mustParse(t, strings.Join(drawNative(t), ""), Options{})
		requireSameModel(t, withoutIDs(mustParse(t, native(t, w.Renumbered()), Options{})), withoutIDs(w))
	})
}

func TestRenumberedHashIDsTellOnlyWhatIsShared(t *testing.T) {
	row := func(id, rest string) string {
		return `{"chat_id":` + id + `,"timestamp":` + id + `,"input_length":32,"output_length":1,"block_size":16,` + rest + "}\n"
	}
	w := mustParse(t, row("7", `"hash_ids":[-8123,"sha:ab"]`)+row("8", `"hash_ids":[-8123,55]`)+row("9", `"hash_ids":[-8123,55],"hash_scope":"ann"`), Options{})
	got := regexp.MustCompile(`"hash_.*`).FindAllString(native(t, w.Renumbered()), -1)
	if want := `"hash_ids":[1,2]} "hash_ids":[1,3]} "hash_ids":[4,5]}`; strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
