package trace

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
)

// TestPublicTraces holds every public trace to figures that were worked out apart from this package.
func TestPublicTraces(t *testing.T) {
	testenv.Long(t)
	var truth map[string]map[string]any
	if err := json.Unmarshal([]byte(contentOf(t, testenv.Shared(t, "traces/truth.json"))), &truth); err != nil || len(truth) == 0 {
		t.Fatalf("no figures: %v", err)
	}
	for name, figures := range truth {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			trace := mustOpen(t, testenv.Shared(t, "traces/"+name), Options{})
			requireFigures(t, trace, figures, 1e-6)
			requireRoundTrip(t, workload.Reveal(trace))
		})
	}
}

// requireFigures checks some keys of a trace's stats.
func requireFigures(t *testing.T, trace *Trace, figures map[string]any, tolerance float64) {
	t.Helper()
	var stats map[string]any
	if encoded, err := json.Marshal(trace.Stats()); err != nil || json.Unmarshal(encoded, &stats) != nil {
		t.Fatalf("stats do not go through JSON: %v", err)
	}
	for key, want := range figures {
		got, present := stats[key]
		gotNumber, isNumber := got.(float64)
		wantNumber, wantsNumber := want.(float64)
		if isNumber && wantsNumber && math.Abs(gotNumber-wantNumber) < tolerance {
			continue
		}
		if !present || got != want {
			t.Errorf("%s is %v, want %v", key, got, want)
		}
	}
}

// Taken literally, the think times of one of these sessions last 36 times its span.
func TestPublicWekaSessionsKeepTheirSpan(t *testing.T) {
	for _, session := range workload.Reveal(mustOpen(t, testenv.Shared(t, "traces/weka"), Options{})).Sessions {
		last := session.Turns[len(session.Turns)-1]
		recorded := (last.Start - session.Start).Seconds()
		// Starts are rounded to seconds, and an untimed request gets a nominal service time.
		if math.Abs(last.Due.Seconds()-recorded) > 0.05*recorded+float64(len(session.Turns)) {
			t.Errorf("%s: the last turn is due at %v, but was recorded at %v s", session.ID, last.Due, recorded)
		}
	}
}

func TestLinkRecoversPublicConversations(t *testing.T) {
	for _, name := range []string{"traceA_multiturn_head.jsonl", "traceA_stratified_head.jsonl"} {
		recorded := workload.Reveal(mustOpen(t, testenv.Shared(t, "traces/bailian/"+name), Options{}))
		want := parents(recorded)
		recorded.Sessionless = true
		for turn := range recorded.AllTurns() {
			turn.Parent = workload.None
		}
		got, right := parents(mustParse(t, native(t, recorded), Options{Link: true})), 0
		for child, parent := range got {
			if want[child] == parent {
				right++
			}
		}
		t.Logf("%s: %d links found, %d of them among the %d recorded", name, len(got), right, len(want))
		if right < len(want)-1 || len(got) > right+1 {
			t.Errorf("%s: got the links %v, want %v", name, got, want)
		}
	}
}

// parents maps the chat id of each turn that answers another to that one's.
func parents(w *workload.Trace) map[string]string {
	links := map[string]string{}
	for session := range w.AllSessions() {
		for _, turn := range session.Turns {
			if turn.Parent != workload.None {
				links[turn.ChatID] = session.Turns[turn.Parent].ChatID
			}
		}
	}
	return links
}
