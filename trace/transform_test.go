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
			"demo: 1 200+30 @0s, 5 300+0 @6s* awaits[0], 6 400+40 @6.12s*, 7 150+15 @9.12s",
			"demo/agent_002: 3 130+10 @2s, 4 200+20 @3s*",
			"demo/agent_001: 2 70+5 @2s",
		}},
		"a cap on waits": {Transform{MaxThink: time.Second}, []string{
			"demo: 1 200+30 @0s, 5 300+0 @8.5s* awaits[0], 6 400+40 @9.5s*, 7 150+15 @13.5s",
			"demo/agent_002: 3 130+10 @2.5s, 4 200+20 @4.5s*",
			"demo/agent_001: 2 70+5 @3s",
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
