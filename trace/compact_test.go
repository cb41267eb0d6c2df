package trace

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
)

// requireCompaction checks that a compacted trace has every recorded turn, with its reply and its place among the others.
func requireCompaction(t failer, before, after *workload.Trace, limit int) {
	t.Helper()
	recorded, nodes := slices.Collect(before.AllSessions()), map[int]*workload.Node{}
	for n, s := range slices.Collect(after.AllSessions()) {
		old, next := recorded[n].Turns, 0
		for i, turn := range s.Turns {
			for node := turn.Prefix; node != nil && nodes[node.Number] != node; node = node.Parent {
				if nodes[node.Number] != nil || node.Blocks != node.Parent.Len()+len(node.IDs) {
					t.Fatalf("session %s, turn %d: node %+v", s.ID, i, node)
				}
				nodes[node.Number] = node
			}
			if turn.Parent >= i || turn.Prefix.Len()*after.BlockSize >= turn.Input+max(1, after.BlockSize) || turn.Summarizes && !after.Fits(&turn, limit) {
				t.Fatalf("session %s, turn %d: %+v", s.ID, i, turn)
			}
			if turn.Summarizes {
				continue
			}
			was, waits := old[next], turn
			if i > 0 && s.Turns[i-1].Summarizes {
				waits = s.Turns[i-1]
			}
			if turn.Output != was.Output || turn.Input > was.Input || turn.Task != was.Task || turn.EndsTask != was.EndsTask || turn.InTask != was.InTask ||
				waits.Wait != was.Wait || !slices.Equal(waits.Awaits, was.Awaits) {
				t.Fatalf("session %s, turn %d:\n got %+v\n was %+v", s.ID, i, turn, was)
			}
			next++
		}
		if next != len(old) {
			t.Fatalf("session %s has %d of its %d turns", s.ID, next, len(old))
		}
		for i, child := range s.Children {
			if was := recorded[n].Children[i].After; was != workload.None && s.Turns[child.After].ChatID != old[was].ChatID {
				t.Fatalf("subagent %s follows another turn", child.ID)
			}
		}
	}
}

func TestRecordedSessionsCompacted(t *testing.T) {
	w := workload.Reveal(mustOpen(t, testenv.Shared(t, "traces/weka"), Options{}))
	before := native(t, w)
	for _, limit := range []int{200_000, 131_072, 65_536, 32_768} {
		fitted := w.Compacted(limit)
		requireCompaction(t, w, fitted, limit)
		lost := w.Excess(limit)
		if over := fitted.Overlong(limit); over > 0 {
			t.Errorf("%d turns exceed %d", over, limit)
		}
		// Were a compacted prompt not to extend the last, the hits would collapse.
		totals := fitted.Totals()
		hitRatio := float64(idealHits(fitted)) / float64(totals.Input)
		if hitRatio < 0.8 {
			t.Errorf("at %d the ideal hit ratio is %.3f", limit, hitRatio)
		}
		t.Logf("limit %d: a skip loses %d turns and %.0f%% of the input; %+v, %.0f%% of the input, ideal hit ratio %.3f", limit, lost.Turns,
			100*float64(lost.Input)/float64(w.Totals().Input), *fitted.Compaction, 100*float64(totals.Input)/float64(w.Totals().Input), hitRatio)
	}
	if native(t, w) != before {
		t.Error("compacting changed the trace")
	}
}

func TestNewContextsAreAsLongAsRecordedOnes(t *testing.T) {
	w := workload.Reveal(mustOpen(t, testenv.Shared(t, "traces/weka"), Options{}))
	var recorded, made []float64
	for s := range w.AllSessions() {
		for i := 1; i < len(s.Turns); i++ {
			if 2*s.Turns[i].Input < s.Turns[i-1].Input {
				recorded = append(recorded, float64(s.Turns[i].Input))
			}
		}
	}
	for s := range w.Compacted(131_072).AllSessions() {
		for i := 1; i < len(s.Turns); i++ {
			if s.Turns[i-1].Summarizes {
				made = append(made, float64(s.Turns[i].Input))
			}
		}
	}
	t.Logf("median first prompt after %d recorded compactions: %.0f; after %d made ones: %.0f", len(recorded), stats.Percentile(recorded, 0.5), len(made), stats.Percentile(made, 0.5))
	requireNear(t, "the median", stats.Percentile(made, 0.5), stats.Percentile(recorded, 0.5), 0.15)
}

// growing is a session whose prompts have these lengths, in blocks of 1,000 tokens, after a system prompt of 8,000.
func growing(inputs ...int) (text string) {
	for i, input := range inputs {
		ids := make([]string, input/1000)
		for block := range ids {
			ids[block] = fmt.Sprint(block)
		}
		text += fmt.Sprintf(`{"chat_id":%d,"session_id":"s","timestamp":%d,"service_time":1,"input_length":%d,"output_length":1000,"system_tokens":8000,"block_size":1000,"hash_ids":[%s]}`+"\n",
			i+1, 10*i, input, strings.Join(ids, ","))
	}
	return text
}

// prompts spells each turn's input, how much of it earlier prompts had, and its wait.
func prompts(w *workload.Trace) string {
	var words []string
	seen := workload.PrefixSet{}
	for turn := range w.AllTurns() {
		words = append(words, fmt.Sprintf("%s %d/%d+%v", turn.ChatID, turn.Input, seen.Add(turn.Prefix).Len()*w.BlockSize, turn.Wait.Round(time.Second)))
	}
	return strings.Join(words, ", ")
}

// At 100,000 tokens a new context has 8,000 and 18,000, the summary 3,600, and the message that asks for it 2,250.
func TestCompaction(t *testing.T) {
	for name, c := range map[string]struct {
		text, want string
		shrink     int
	}{
		"a session that fits stays": {text: growing(50_000, 99_000), want: "1 50000/0+0s, 2 99000/50000+9s"},
		"later turns keep their growth": {text: growing(50_000, 90_000, 100_000, 104_000),
			want: "1 50000/0+0s, 2 90000/50000+9s, 3-summary 93250/90000+9s, 3 35000/8000+0s, 4 39000/35000+9s"},
		"it compacts while the summary still fits": {text: growing(90_000, 95_000, 100_000),
			want: "1 90000/0+0s, 2-summary 93250/90000+9s, 2 30000/8000+0s, 3 35000/30000+9s"},
		"one starts compacted":         {text: growing(300_000, 305_000), want: "1 26000/0+0s, 2 31000/26000+9s"},
		"the trace's own compaction":   {text: growing(300_000, 305_000, 40_000), want: "1 26000/0+0s, 2 31000/26000+9s, 3 40000/8000+9s"},
		"a tool's result is too long":  {text: growing(10_000, 200_000), want: "1 10000/0+0s, 2 93150/10000+9s"},
		"lengths count as played":      {text: growing(150_000, 190_000), shrink: 2, want: "1 150000/0+0s, 2 190000/150000+9s"},
		"a lone request is no session": {text: growing(300_000), want: "1 300000/0+0s"},
	} {
		w, err := workload.Transform{Shrink: c.shrink}.Apply(mustParse(t, c.text, Options{}))
		if err != nil {
			t.Fatal(err)
		}
		if got := prompts(w.Compacted(100_000)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestCompactingLosesNoTurn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := mustParse(t, strings.Join(drawNative(t), ""), Options{})
		before, limit := native(t, w), rapid.IntRange(2, 20).Draw(t, "limit")
		requireCompaction(t, w, w.Compacted(limit), limit)
		if native(t, w) != before {
			t.Fatal("compacting changed the trace")
		}
	})
	for _, limit := range []int{48_000, 131_072} {
		w := workload.Reveal(mustSynthesize(t, SynthOptions{Profile: "claude-code", Sessions: 45}))
		requireCompaction(t, w, w.Compacted(limit), limit)
		if over := w.Compacted(limit).Overlong(limit); over > 0 {
			t.Errorf("%d turns exceed %d", over, limit)
		}
	}
}
