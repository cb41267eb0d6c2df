package trace

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
)

func mustKeep(t failer, w *workload.Trace, globs ...string) *workload.Trace {
	t.Helper()
	part, err := w.OnlyModels(globs)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return part
}

func TestOnlyModels(t *testing.T) {
	row := func(chat, second int, model, more string) string {
		return fmt.Sprintf(`{"chat_id":%d,"timestamp":%d,"service_time":1,"input_length":10,"output_length":1,"model":%q,%s}`+"\n", chat, second, model, more)
	}
	const main = `"session_id":"s"`
	w := mustParse(t, row(1, 0, "org/Large", main+`,"starts_task":true`)+row(2, 2, "small", `"session_id":"a","parent_session_id":"s"`)+
		row(3, 5, "org/Large", main)+row(4, 10, "mid", main+`,"starts_task":true`)+row(5, 20, "org/Large", main+`,"time_to_parent_chat":9`), Options{})
	for glob, want := range map[string]string{
		// What the others took is now a wait.
		"*large": "1 main task 1 @0s, 3 main task 1 @5s, 5 main task 2 @20s",
		"sm?ll":  "2 subagent task 0 @0s",
		"*":      "1 main task 1 @0s, 3 main task 1 @5s, 4 main task 2 @10s, 5 main task 2 @20s, 2 subagent task 1 @2s",
	} {
		var got []string
		for turn := range mustKeep(t, w, glob).AllTurns() {
			got = append(got, fmt.Sprintf("%s %v task %d @%v", turn.ChatID, turn.Class, turn.Task, turn.Due))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s:\n got %s\nwant %s", glob, strings.Join(got, ", "), want)
		}
	}
	if _, err := w.OnlyModels([]string{"large"}); err == nil || !strings.Contains(err.Error(), `"org/Large" 60.0%`) {
		t.Errorf("a glob that matches nothing: %v", err)
	}
}

func TestTheModelsAddUpToTheTrace(t *testing.T) {
	check := func(t failer, w *workload.Trace) {
		before, whole := native(t, w), w.Totals()
		for _, load := range w.ModelLoads() {
			part := mustKeep(t, w, load.Name)
			requireRoundTrip(t, mustParse(t, native(t, part), Options{}))
			whole.Requests, whole.Input = whole.Requests-part.Totals().Requests, whole.Input-part.Totals().Input
		}
		if whole.Requests != 0 || whole.Input != 0 || native(t, w) != before {
			t.Fatalf("left over: %+v", whole)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		rows := drawNative(t)
		for i := range rows {
			rows[i] = strings.Replace(rows[i], "{", fmt.Sprintf(`{"model":"m%d",`, rapid.IntRange(1, 3).Draw(t, "model")), 1)
		}
		check(t, mustParse(t, strings.Join(rows, ""), Options{}))
	})
	check(t, workload.Reveal(mustOpen(t, testenv.Shared(t, "traces/weka"), Options{})))
}

func TestTwoSpellingsAreOnePerson(t *testing.T) {
	w := mustParse(t, nativeRow(1, -1, 0, `,"user":"A@x","model":"m"`)+nativeRow(2, -1, 1, `,"user":"a@x ","model":" m"`), Options{})
	if w.People != 1 || len(w.Models) != 1 {
		t.Errorf("%d people, and the models %q", w.People, w.Models)
	}
}

func TestKeysThatOlderTracesUsedOtherwise(t *testing.T) {
	w := mustParse(t, nativeRow(1, -1, 0, `,"model":{"name":"x"},"user":["a"],"class":"gold","system_tokens":"many"`), Options{})
	if s := w.Sessions[0]; len(w.Models)+w.People+s.SystemTokens > 0 || s.Turns[0].Class != workload.Main {
		t.Errorf("read as %+v", s)
	}
}

// In the 710 recorded sessions 5.4% of the waits follow an end_turn, with quantiles of 6, 210 and 2,982 s; the others have 4, 9 and 71 s.
func TestSyntheticTasks(t *testing.T) {
	w := workload.Reveal(mustSynthesize(t, SynthOptions{Profile: "claude-code", Sessions: 600, MaxContext: 60_000}))
	var people, tools []float64
	for _, s := range w.Sessions {
		for _, turn := range s.Turns[1:] {
			if turn.StartsTask {
				people = append(people, turn.Think.Seconds())
			} else {
				tools = append(tools, turn.Think.Seconds())
			}
		}
	}
	requireNear(t, "the share of the waits that are a person's", float64(len(people))/float64(len(people)+len(tools)), 0.054, 0.1)
	requireNear(t, "their median", stats.Percentile(people, 0.5), 210, 0.2)
	requireNear(t, "their p90", stats.Percentile(people, 0.9), 2982, 0.25)
	requireNear(t, "the tools' p90", stats.Percentile(tools, 0.9), 71, 0.2)
	if !workload.Reveal(mustSynthesize(t, SynthOptions{Sessions: 5})).HasTimedTask() {
		t.Error("the agent profile has no task")
	}
}
