package trace

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
)

func mustSynthesize(t failer, options SynthOptions) *Trace {
	t.Helper()
	trace, err := Synthesize(options)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return trace
}

func requireNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance*want) {
		t.Errorf("%s is %.5g, want %.5g within %.0f%%", what, got, want, 100*tolerance)
	}
}

func TestBuiltInWorkloadIsSizedForTheSimulator(t *testing.T) {
	for _, seed := range []uint64{0, 1, 42} {
		trace := mustSynthesize(t, SynthOptions{Seed: seed})
		w, s := workload.Reveal(trace), trace.Stats()
		if w.Name != "built-in" || w.Format != "synthetic" || w.BlockSize != 64 || *s.Sessions != 1000 || s.Subagents != 0 {
			t.Errorf("got %s, %s, blocks of %d, %+v", w.Name, w.Format, w.BlockSize, s.Size)
		}
		requireNear(t, "mean turns", *s.Turns.Mean, 7, 0.1)
		requireNear(t, "mean reply", *s.Output.Mean, 60, 0.05)
		requireNear(t, "mean new tokens", *s.NewTokens.Mean-*s.Output.Mean, 400, 0.05)
		requireNear(t, "mean think time", *s.ThinkSeconds.Mean, 1.5, 0.05)
		if *s.Turns.Max > 40 || *s.Turns.P99 < 4**s.Turns.P50 || *s.Output.Max > 160 || *s.ThinkSeconds.Max > 15 || w.Overlong(30_000) > 0 {
			t.Errorf("at most %v turns, %v tokens a reply, %v s of thought and %d a prompt",
				*s.Turns.Max, *s.Output.Max, *s.ThinkSeconds.Max, s.MaxInputTokens)
		}
		if load := w.OfferedLoad(time.Minute, 6*time.Minute); load < 0.97 {
			t.Errorf("offered load %v", load)
		}
		var first []float64
		for _, session := range w.Sessions {
			first = append(first, float64(session.Turns[0].Input-2048))
			for i := range session.Turns {
				if turn := &session.Turns[i]; turn.Continues != (i > 0) || w.SharedTokens(turn) != 2048 {
					t.Fatalf("%s, turn %d: continues %v, shares %d", session.ID, i, turn.Continues, w.SharedTokens(turn))
				}
			}
		}
		slices.Sort(first)
		requireNear(t, "median first message", stats.Quantile(first, 0.5), 1000, 0.1)
	}
}

// The wanted figures are those of 710 sessions in Callan Fox's kv-cache-tester.
func TestClaudeCodeProfileMatchesRecordedSessions(t *testing.T) {
	testenv.Long(t)
	trace := mustSynthesize(t, SynthOptions{Profile: "claude-code", Sessions: 2000, Seed: 42})
	w := workload.Reveal(trace)
	values := map[string][]float64{}
	add := func(name string, value int) { values[name] = append(values[name], float64(value)) }
	for _, session := range w.Sessions {
		add("turns", len(session.Turns))
		add("first input", session.Turns[0].Input)
		compactions := len(values["before compaction"])
		for i, turn := range session.Turns {
			add("input", turn.Input)
			add("output", turn.Output)
			add("service ms", int(turn.Service.Milliseconds()))
			if i == 0 {
				continue
			}
			last := session.Turns[i-1]
			add("think ms", int(turn.Think.Milliseconds()))
			add("uncovered", turn.Input-64*workload.CommonBlocks(turn.Prefix, last.Prefix))
			if turn.Input >= last.Input {
				add("growth", turn.Input-last.Input)
			} else if add("shrinks", 1); turn.Input < last.Input/2 {
				add("before compaction", last.Input)
				add("after compaction", turn.Input)
			}
		}
		if len(values["before compaction"]) > compactions {
			add("compacting", 1)
		}
		if len(session.Children) > 0 {
			add("subagents", len(session.Children))
		}
		for _, child := range session.Children {
			add("subagent turns", len(child.Turns))
			add("subagent first input", child.Turns[0].Input)
		}
	}

	for _, want := range []struct {
		name      string
		quantiles [4]float64 // p10, p50, p90 and p99, or 0 where too few sessions tell
		tolerance float64
	}{
		{"turns", [4]float64{7, 45, 155, 330}, 0.15},
		{"first input", [4]float64{15_446, 24_386, 258_855, 716_145}, 0.15},
		{"growth", [4]float64{192, 655, 3541, 16_439}, 0.15},
		{"uncovered", [4]float64{230, 705, 4077, 65_875}, 0.25},
		{"input", [4]float64{43_308, 104_644, 235_882, 500_022}, 0.2},
		{"output", [4]float64{105, 216, 899, 3663}, 0.05},
		{"think ms", [4]float64{4000, 9000, 124_000, 2_389_000}, 0.1},
		{"service ms", [4]float64{3400, 6100, 18_400, 60_700}, 0.15},
		{"before compaction", [4]float64{0, 151_176, 165_085, 0}, 0.1},
		{"after compaction", [4]float64{14_407, 32_996, 61_513, 0}, 0.15},
		{"subagents", [4]float64{1, 3, 8, 0}, 0.35},
		{"subagent turns", [4]float64{5, 11, 17, 24}, 0.2},
		{"subagent first input", [4]float64{9096, 10_335, 12_277, 0}, 0.1},
	} {
		slices.Sort(values[want.name])
		for i, p := range []float64{0.1, 0.5, 0.9, 0.99} {
			if want.quantiles[i] > 0 {
				requireNear(t, want.name, stats.Quantile(values[want.name], p), want.quantiles[i], want.tolerance)
			}
		}
	}
	ratio := func(part, whole string) float64 { return float64(len(values[part])) / float64(len(values[whole])) }
	requireNear(t, "share of turns that shrink", ratio("shrinks", "think ms"), 0.0088, 0.15)
	requireNear(t, "share of turns that compact", ratio("after compaction", "think ms"), 0.0042, 0.25)
	requireNear(t, "share of sessions that compact", ratio("compacting", "turns"), 0.17, 0.3)
	requireNear(t, "share of sessions with subagents", ratio("subagents", "turns"), 0.024, 0.05)
	requireNear(t, "ideal hit ratio", *trace.Stats().IdealHitRatio, 0.9632, 0.01)
}

func TestSynthesizedFilePlaysAsTheWorkload(t *testing.T) {
	requireRoundTrip(t, workload.Reveal(mustSynthesize(t, SynthOptions{Seed: 42})))
	rapid.Check(t, func(t *rapid.T) {
		options := SynthOptions{
			Profile:      rapid.SampledFrom([]string{"agent", "claude-code"}).Draw(t, "profile"),
			Seed:         rapid.Uint64().Draw(t, "seed"),
			Sessions:     rapid.IntRange(1, 6).Draw(t, "sessions"),
			SystemPrompt: rapid.IntRange(64, 400).Draw(t, "system"),
			FirstMessage: rapid.IntRange(1, 400).Draw(t, "first"),
			MaxTurns:     rapid.IntRange(1, 30).Draw(t, "turns"),
			MaxContext:   rapid.IntRange(1000, 6000).Draw(t, "context"),
		}
		w := workload.Reveal(mustSynthesize(t, options))
		if lost := w.Overlong(options.MaxContext); lost > 0 {
			t.Fatalf("%d turns exceed the context", lost)
		}
		requireRoundTrip(t, w)
	})
}

func TestSynthOptionsShapeTheWorkload(t *testing.T) {
	options := SynthOptions{Sessions: 400, Rate: 10, Turns: 20, NewTokens: 100, Output: 200, Think: 10 * time.Second, MaxContext: 1 << 20}
	trace := mustSynthesize(t, options)
	s, w := trace.Stats(), workload.Reveal(trace)
	requireNear(t, "last start", w.Sessions[399].Start.Seconds(), 40, 0.15)
	requireNear(t, "mean turns", *s.Turns.Mean, 20, 0.15)
	requireNear(t, "mean reply", *s.Output.Mean, 200, 0.05)
	requireNear(t, "mean growth", *s.NewTokens.Mean, 300, 0.05)
	requireNear(t, "mean think time", *s.ThinkSeconds.Mean, 10, 0.05)

	again := workload.Reveal(mustSynthesize(t, options))
	requireSameModel(t, again, w)
	options.Seed++
	if other := mustSynthesize(t, options).Stats(); again.Digest != s.Digest || other.Digest == s.Digest || other.InputTokens == s.InputTokens {
		t.Error("the digest and the draws must follow the options, and only those")
	}
}

func TestSynthesizeRefuses(t *testing.T) {
	for want, options := range map[string]SynthOptions{
		"unknown workload profile": {Profile: "chat"},
		"from 0 to":                {Sessions: -1},
		"finite":                   {Rate: math.NaN()},
		"not negative":             {Think: -1},
		"no room":                  {MaxContext: 2100},
		"5,000,000":                {Sessions: 1 << 24},
		"20 years":                 {Rate: 1e-9},
	} {
		if _, err := Synthesize(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", options, err, want)
		}
	}
}

func BenchmarkBuiltInWorkload(b *testing.B) {
	for b.Loop() {
		mustSynthesize(b, SynthOptions{Seed: 42})
	}
}
