package trace

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/workload"
)

func requireNote(t *testing.T, w *workload.Trace, want string) {
	t.Helper()
	if notes := strings.Join(w.Notes, "\n"); !strings.Contains(notes, want) {
		t.Errorf("got the notes\n%s\nwant %s", notes, want)
	}
}

func requireRefusal(t *testing.T, text string, options Options, want string) {
	t.Helper()
	if _, err := parse(text, options); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%.200q:\n got %v\nwant %s", text, err, want)
	}
}

// timedRows returns Mooncake rows with these timestamps.
func timedRows(timestamps ...string) (text string) {
	for _, timestamp := range timestamps {
		text += `{"timestamp":` + timestamp + `,"input_length":10,"output_length":1}` + "\n"
	}
	return text
}

func TestUnixTimesTellTheirUnit(t *testing.T) {
	for unit, zeros := range map[string]string{"seconds": "", "milliseconds": "000", "microseconds": "000000", "nanoseconds": "000000000"} {
		first, second := "1800000000"+zeros, "1800000060"+zeros
		for _, text := range []string{timedRows(first, second), nativeRow(1, -1, first, "") + nativeRow(2, -1, second, "")} {
			w := mustParse(t, text, Options{})
			requireOutline(t, w, "1: 1 10+1 @0s", "2: 2 10+1 @1m0s")
			requireNote(t, w, "Unix "+unit+": from 2027-01-15 08:00:00 UTC on, for 1m0s")
			if want := time.Unix(1_800_000_000, 0); !w.Origin.Equal(want) {
				t.Errorf("in %s the trace starts at %v, want %v", unit, w.Origin, want)
			}
		}
	}
	w := mustParse(t, timedRows("1800000000", "1800000060"), Options{TimeUnit: time.Millisecond})
	requireOutline(t, w, "1: 1 10+1 @0s", "2: 2 10+1 @60ms")
}

func TestMooncakeKeysInSecondsAreNotTakenForMilliseconds(t *testing.T) {
	text := timedRows("0.0", "0.2", "1.45")
	requireRefusal(t, text, Options{}, "span 1.45ms if their times are milliseconds, as in Mooncake's traces, and 1.45s if seconds; say which with Options.TimeUnit")
	requireOutline(t, mustParse(t, text, Options{TimeUnit: time.Second}), "1: 1 10+1 @0s", "2: 2 10+1 @200ms", "3: 3 10+1 @1.45s")
	requireNote(t, mustParse(t, timedRows("0", "3600.5"), Options{}), "they span 3.601s; with Options.TimeUnit s they span 1h0m0.5s")
}

func TestServiceTimesAreReadAndChecked(t *testing.T) {
	const header = "timestamp,session_id,input_length,output_length,service_time\n"
	w := mustParse(t, header+"1800000000,a,100,20,4\n1800000010,a,200,20,3\n", Options{})
	if wait := w.Sessions[0].Turns[1].Wait; wait != 6*time.Second || len(w.Notes) != 1 {
		t.Errorf("got a wait of %v and the notes %q", wait, w.Notes)
	}
	requireNote(t, mustParse(t, header+"1800000000,a,100,20,4000\n", Options{}), "their unit may be wrong")
}

func TestDynamosNamesForMooncakeKeys(t *testing.T) {
	w := mustParse(t, `{"session_id":"a","created_time":500,"input_tokens":100,"output_tokens":5}
{"session_id":"a","delay_ms":2000,"input_tokens":150,"output_tokens":5}`, Options{})
	requireOutline(t, w, "a: 1 100+5 @0s, 2 150+5 @2.2s*")
}

func TestWaitsThatSessionsCannotExpressAreNoted(t *testing.T) {
	row := func(id, more string) string {
		return `{"request_id":"` + id + `","input_length":10,"output_length":5,` + more + "}\n"
	}
	w := mustParse(t, row("a", `"timestamp":0`)+row("b", `"timestamp":100`)+row("c", `"wait_for":["a"],"delay":1000`)+
		row("d", `"wait_for":["c","b","gone"]`), Options{})
	requireOutline(t, w, "request 1: 1 10+5 @0s, 3 10+5 @1.2s, 4 10+5 @1.4s", "request 2: 2 10+5 @100ms")
	requireNote(t, w, "its parent or its subagents: 2")
}

func TestOverlappingRequestsStayInFlightTogether(t *testing.T) {
	session := func(starts ...float64) string {
		var requests []string
		for _, start := range starts {
			requests = append(requests, fmt.Sprintf(`{"t":%v,"in":10,"out":1,"api_time":5,"think_time":0}`, start))
		}
		return `{"id":"s","requests":[` + strings.Join(requests, ",") + "]}"
	}
	w := mustParse(t, session(0, 0.25, 0.5, 5.5), Options{})
	requireOutline(t, w, "s: 1 10+1 @0s, 4 10+1 @5.5s", "s/parallel-1: 2 10+1 @250ms", "s/parallel-2: 3 10+1 @500ms")
	requireNote(t, w, "play beside it as subagents: 2")
	requireRoundTrip(t, w)
	// Starts in whole seconds may be a second early.
	requireOutline(t, mustParse(t, session(0, 4), Options{}), "s: 1 10+1 @0s, 2 10+1 @5s")
	requireNote(t, mustParse(t, nativeRow(1, -1, 0, `,"service_time":9`)+nativeRow(2, 1, 1, ""), Options{}), "but play after it: 1")
}

func TestKeysThatAreNotPlayedAreListed(t *testing.T) {
	w := mustParse(t, timedRows("0")+`{"Timestamp":5,"input_length":10,"output_length":1,"model":"lora","extra":{"priority":1}}`, Options{})
	requireNote(t, w, `keys that are not played: "model, extra"`)
	requireNote(t, mustParse(t, nativeRow(1, -1, 0, `,"priority":1`), Options{}), `not played: "priority"`)
}

func TestRowsWithoutTimesStayUntimed(t *testing.T) {
	const row = `{"input_length":10,"output_length":1}` + "\n"
	w := mustParse(t, row+row, Options{})
	if again := mustParse(t, native(t, w), Options{}); !w.Untimed || !again.Untimed || mustParse(t, timedRows("0"), Options{}).Untimed {
		t.Errorf("untimed: %v, and once converted %v", w.Untimed, again.Untimed)
	}
	requireRefusal(t, row+timedRows("5"), Options{}, "in:2: timestamp: given here, but not in the first row")
	requireRefusal(t, timedRows("5")+row, Options{}, "in:2: timestamp: missing")
}

func TestLongListsCostLittleOrAreRefused(t *testing.T) {
	numbers := nativeRow(1, -1, 0, `,"note":"[1,\"","tokens":[`+strings.Repeat("1,", 2_100_000)+`1],"hash_ids":[4]`)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	requireOutline(t, mustParse(t, numbers, Options{}), "1: 1 10+1 @0s")
	runtime.ReadMemStats(&after)
	if times := int(after.TotalAlloc-before.TotalAlloc) / len(numbers); times > 10 {
		t.Errorf("reading took %d times the row's size", times)
	}
	requireRefusal(t, nativeRow(1, -1, 0, `,"words":[`+strings.Repeat(`"",`, 2_100_000)+`""]`), Options{}, "limit of 2,000,000 values")
	requireRefusal(t, "TIMESTAMP,ContextTokens,GeneratedTokens\n"+strings.Repeat(",", 2_100_000), Options{}, "line 2 holds more than the limit")
}

func TestZeroTraceIsEmpty(t *testing.T) {
	for _, empty := range []*Trace{nil, {}} {
		_, err := Transform{}.Apply(empty)
		if err == nil || empty.Save(t.Context(), filepath.Join(t.TempDir(), "out")) == nil {
			t.Error("transformed or saved an empty trace")
		}
		if empty.Size().Requests+empty.Stats().Requests+len(empty.Notes())+len(slices.Collect(empty.Sessions())) != 0 {
			t.Error("an empty trace holds something")
		}
	}
	if turns := new(Session).Turns(); len(turns) != 0 {
		t.Errorf("got %v", turns)
	}
}

func TestCutTraceSharesOnlyWhatIsLeft(t *testing.T) {
	whole := mustOpen(t, sample("mooncake.jsonl"), Options{})
	// Every row opens with one block, and rows 1, 3 and 5 with two.
	for sessions, want := range map[int]int{1: 0, 2: 512, 3: 1024, 4: 512, 5: 1024} {
		cut, err := Transform{Sessions: sessions}.Apply(whole)
		if err != nil {
			t.Fatal(err)
		}
		w := workload.Reveal(cut)
		if got := w.SystemPromptTokens(&w.Sessions[0].Turns[0]); got != want {
			t.Errorf("%d sessions have a system prompt of %d tokens, want %d", sessions, got, want)
		}
	}
	if w := workload.Reveal(whole); w.SharedTokens(&w.Sessions[0].Turns[0]) != 1024 {
		t.Error("cutting a copy changed the original")
	}
}
