package trace

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/describe"
	"github.com/turnload/turnload/metrics"
)

func TestStatsByHand(t *testing.T) {
	s := mustOpen(t, sample("native-v1.jsonl"), Options{}).Stats()
	if *s.Sessions != 3 || s.Subagents != 2 || s.SubagentRequests != 2 || s.InputTokens != 425 || *s.WorkingSetTokens != 425-144 || s.SpanSeconds != 9 {
		t.Errorf("got %+v", s)
	}
	for name, test := range map[string]struct {
		got       metrics.Stats
		count     int
		mean, max float64
	}{
		"turns":      {s.Turns, 3, 2, 4},
		"life":       {s.LifeSeconds, 3, (8.2 + 0.18 + 0.5) / 3, 8.2},
		"new tokens": {s.NewTokens, 3, 55.0 / 3, 20},
		// The branch thinks from the end of the turn that it answers, at 4.5 s, until 8 s.
		"think": {s.ThinkSeconds, 3, (2.7 + 1.5 + 3.5) / 3, 3.5},
		"gap":   {s.GapSeconds, 3, (3.5 + 2.5 + 4.5) / 3, 4.5},
	} {
		if test.got.Count != test.count {
			t.Fatalf("%s has %d values, want %d", name, test.got.Count, test.count)
		}
		requireNear(t, name+", mean", *test.got.Mean, test.mean, 1e-9)
		requireNear(t, name+", max", *test.got.Max, test.max, 1e-9)
	}
	if got, want := s.LongestSessions[1], (LoadShare{10, 1, 6.0 / 8, 305.0 / 425}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBusiestHour(t *testing.T) {
	const head = "timestamp,session_id,input_length,output_length,chat_id\n"
	for name, test := range map[string]struct {
		rows string
		want *Peak
	}{
		// Four of six requests, and so of two sessions, within an hour that begins at no full hour.
		"a day":        {"0,a,9,1,1\n5000,a,9,1,2\n7000,b,9,1,3\n7500,a,9,1,4\n8500,b,9,1,5\n86400,b,9,1,6\n", &Peak{4, 4.0 / 3 / 3600}},
		"ten seconds":  {"0,a,9,1,1\n4,b,9,1,2\n10,a,9,1,3\n", nil},
		"all from 0 s": {"0,a,9,1,1\n0,b,9,1,2\n9000,a,9,1,3\n", nil},
	} {
		got := workload.Hide[Trace](mustParse(t, head+test.rows, Options{})).Stats().BusiestHour
		if (got == nil) != (test.want == nil) || got != nil && *got != *test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestStatsCountPeopleTasksClassesAndModels(t *testing.T) {
	w := mustParse(t, `chat_id,timestamp,session_id,parent_session_id,user,model,class,starts_task,input_length,output_length
1,0,a,,u1,large,,true,100,1
2,1,a-sub,a,,small,,false,10,2
3,2,a-title,a,,small,side_call,false,5,3
4,9,a,,u1,large,,false,200,4
5,20,a,,u1,large,,true,9000,5
6,30,b,,u2,,,true,685,6
`, Options{})
	s := workload.Hide[Trace](w).Stats()
	if *s.People != 2 || s.Tasks.Count != 3 || *s.Tasks.Turns.Max != 3 || s.ContextLimits[0].InputShare != 0.9 {
		t.Errorf("got %d people, tasks %+v and limits %+v", *s.People, s.Tasks, s.ContextLimits[0])
	}
	if want := (map[string]Part{"main": {4, 9985, 16}, "subagent": {1, 10, 2}, "side_call": {1, 5, 3}}); !maps.Equal(s.ByClass, want) {
		t.Errorf("got %v, want %v", s.ByClass, want)
	}
	if want := (map[string]Part{"large": {3, 9300, 10}, "small": {2, 15, 5}}); !maps.Equal(s.ByModel, want) {
		t.Errorf("got %v, want %v", s.ByModel, want)
	}
}

func TestContextLimitCountsTheReply(t *testing.T) {
	w := mustParse(t, "TIMESTAMP,ContextTokens,GeneratedTokens\n0,8000,192\n1,8000,193\n", Options{})
	s := workload.Hide[Trace](w).Stats()
	if want := []ContextLoss{{8192, 1, 0.5, 0.5}, {32768, 0, 0, 0}}; !slices.Equal(s.ContextLimits[:2], want) {
		t.Errorf("got %v, want %v", s.ContextLimits, want)
	}
}

// The command prints the internal statistics, and a Go caller must get the same.
func TestStatsAreThoseOfTheCommand(t *testing.T) {
	traces := []*Trace{{}, testenv.Must(Synthesize(SynthOptions{Profile: "claude-code"}))}
	for _, path := range samples(t) {
		traces = append(traces, mustOpen(t, path, Options{}))
	}
	for _, trace := range traces {
		got, want := testenv.Must(json.Marshal(trace.Stats())), testenv.Must(json.Marshal(describe.StatsOf(trace.model())))
		if !bytes.Equal(got, want) {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}
