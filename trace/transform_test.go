package trace

import (
	"math"
	"path/filepath"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/workload"
)

func TestTransform(t *testing.T) {
	original := mustOpen(t, sample("weka.json"), Options{})
	unchanged := outline(workload.Reveal(original))
	for name, test := range map[string]struct {
		transform Transform
		want      []string
	}{
		"nothing": {Transform{}, []string{unchanged}},
		"speed": {Transform{Speed: 2}, []string{
			"demo: 1 200+30 @0s, 5 300+0 @6.5s* awaits[0], 6 400+40 @9.5s*, 7 150+15 @14.5s",
			"demo/agent_002: 3 130+10 @1.25s, 4 200+20 @4.25s*",
			"demo/agent_001: 2 70+5 @2s",
		}},
		"no thinking": {Transform{ThinkScale: new(0.0)}, []string{
			"demo: 1 200+30 @0s, 5 300+0 @4s* awaits[0], 6 400+40 @4.12s*, 7 150+15 @7.12s",
			"demo/agent_002: 3 130+10 @0s, 4 200+20 @1s*",
			"demo/agent_001: 2 70+5 @0s",
		}},
		"a cap on waits": {Transform{MaxThink: time.Second}, []string{
			"demo: 1 200+30 @0s, 5 300+0 @7s* awaits[0], 6 400+40 @8s*, 7 150+15 @12s",
			"demo/agent_002: 3 130+10 @1s, 4 200+20 @3s*",
			"demo/agent_001: 2 70+5 @1s",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			edited, err := test.transform.Apply(original)
			if err != nil {
				t.Fatal(err)
			}
			requireOutline(t, workload.Reveal(edited), test.want...)
			requireOutline(t, workload.Reveal(original), unchanged)
		})
	}
}

func TestTransformLengthsAndSessions(t *testing.T) {
	edited, err := Transform{Sessions: 2, Shrink: 8, MaxOutput: 4, SharedPrefix: 1024}.Apply(mustOpen(t, sample("mooncake.jsonl"), Options{}))
	if err != nil {
		t.Fatal(err)
	}
	w := workload.Reveal(edited)
	if got := w.Totals(); got.Requests != 2 || got.Input != 1300/8+700/8 || got.Output != 4+25/8 {
		t.Errorf("got %+v", got)
	}
	if err := edited.Save(t.Context(), filepath.Join(t.TempDir(), "out.jsonl")); err == nil {
		t.Error("saved a trace without its transform")
	}
}

func TestTransformRefuses(t *testing.T) {
	trace := mustOpen(t, sample("azure.csv"), Options{})
	for _, x := range []Transform{{Speed: -1}, {Speed: math.NaN()}, {ThinkScale: new(math.Inf(1))}, {Shrink: -1}, {MaxThink: -1}} {
		if _, err := x.Apply(trace); err == nil {
			t.Errorf("applied %+v", x)
		}
	}
}
