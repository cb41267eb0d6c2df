package trace

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/workload"
)

// requireSound checks what the player takes for granted, and that conversion loses nothing.
func requireSound(t failer, w *workload.Trace) {
	t.Helper()
	for session := range w.AllSessions() {
		for i, turn := range session.Turns {
			inOrder := i == 0 || turn.Start >= session.Turns[i-1].Start && turn.Due >= session.Turns[i-1].Due
			if !inOrder || turn.Parent >= i || min(turn.Start, turn.Wait, turn.Remainder, turn.Due) < 0 || turn.Start > workload.MaxTime ||
				max(turn.Input, turn.Output) > workload.MaxTokens || turn.Prefix.Len()*w.BlockSize >= turn.Input+max(1, w.BlockSize) {
				t.Fatalf("session %q, turn %d: %+v", session.ID, i, turn)
			}
		}
	}
	for line := range strings.Lines(native(t, w)) {
		if !json.Valid([]byte(line)) {
			t.Fatalf("wrote %q", line)
		}
	}
	requireRoundTrip(t, w)
}

// FuzzRead feeds every reader: the format is told from the content.
func FuzzRead(f *testing.F) {
	for _, path := range samples(f) {
		f.Add(contentOf(f, path), false, false)
		f.Add(contentOf(f, path), true, true)
	}
	f.Fuzz(func(t *testing.T, text string, skip, link bool) {
		w, err := parse(text, Options{SkipBadRows: skip, Link: link})
		if err != nil {
			if strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Fatalf("the message would drive a terminal: %q", err)
			}
			return
		}
		if skip {
			// A skipped row may leave a node split in two. That renumbers nodes, but changes no sharing.
			again := mustParse(t, native(t, w), Options{})
			if outline(again) != outline(w) || idealHits(again) != idealHits(w) {
				t.Fatalf("got\n%s\nwant\n%s", outline(again), outline(w))
			}
			w = again
		}
		requireSound(t, w)
		if _, err := json.Marshal(workload.Hide[Trace](w).Stats()); err != nil {
			t.Fatal(err)
		}
	})
}

// drawNative draws rows with branches, orphans, subagents, scopes and many equal times, in any order.
func drawNative(t *rapid.T) []string {
	draw := func(most int) int { return rapid.IntRange(0, most).Draw(t, "") }
	var rows []string
	for chat := range 1 + draw(25) {
		blocks := draw(4)
		ids, _ := json.Marshal(rapid.SliceOfN(rapid.IntRange(0, 2), blocks, blocks).Draw(t, "ids"))
		row := fmt.Sprintf(`{"chat_id":%d,"parent_chat_id":%d,"timestamp":%d.5,"input_length":%d,"output_length":%d,"block_size":4,"hash_ids":%s`,
			chat, draw(chat+1)-2, draw(8), 4*blocks+draw(3), draw(3), ids)
		optional := func(format string, value any) {
			if draw(1) == 1 {
				row += fmt.Sprintf(format, value)
			}
		}
		if session := draw(5); session > 0 {
			row += fmt.Sprintf(`,"session_id":%d`, session)
			optional(`,"parent_session_id":%d`, draw(session-1))
		}
		optional(`,"time_to_parent_chat":%d`, draw(3))
		optional(`,"service_time":%d`, draw(3))
		optional(`,"session_end":%d`, draw(12))
		optional(`,"async":%v`, true)
		optional(`,"starts_task":%v`, true)
		optional(`,"hash_scope":%d`, draw(1))
		rows = append(rows, row+"}\n")
	}
	return rapid.Permutation(rows).Draw(t, "rows")
}

func TestConvertingLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := drawNative(t)
		w := mustParse(t, strings.Join(rows, ""), Options{})
		if got := w.Totals().Requests; got != len(rows) {
			t.Fatalf("%d rows made %d requests", len(rows), got)
		}
		requireSound(t, w)
	})
}
