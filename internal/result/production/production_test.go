package production

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/testing/browser"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

const unanswered = `"output_tokens":null,"output_bytes":0`

func TestEveryEndingOfARecordingCounts(t *testing.T) {
	r := explain(t, testenv.Lines(t,
		row(0, `"ttft_s":0.5`), row(10, `"api":"chat"`),
		row(20, `"status":429,"outcome":"failed"`), row(30, `"outcome":"cut","ttft_s":0.5`), row(40, `"outcome":"failed"`),
		row(50, `"outcome":"abandoned","ttft_s":0.5`), row(60, `"outcome":"abandoned","status":0,"service_s":30,`+unanswered),
		`{"recording":1,"t_unix":1772442070,"dropped_rows":3}`,
	), "slo-ttft=1s")
	got := r.Summary.Windows.Steady
	errs := map[metrics.ErrorKind]int{metrics.KindHTTP: 1, metrics.KindTruncated: 1, metrics.KindStreamError: 1}
	if got.RequestCount != 7 || got.SuccessCount != 2 || got.CancelledCount != 2 || !maps.Equal(got.Errors, errs) || got.HTTPErrors[429] != 1 || got.WallClockS != 90 {
		t.Errorf("got %+v", got)
	}
	// The unstreamed reply has a latency, and no TTFT.
	if got.TTFT.Count != 1 || *got.TTFT.P50 != 0.5 || got.TPOT.Count != 1 || *got.TPOT.P50 != 0.15 || got.Latency.Count != 2 {
		t.Errorf("got TTFT %+v, TPOT %+v and latency %+v", got.TTFT, got.TPOT, got.Latency)
	}
	// One client left in good time, and the other after a wait that missed the SLO.
	if *got.SLOAttainment != 1.0/6 {
		t.Errorf("the attainment is %v, want 1 in 6", *got.SLOAttainment)
	}
	var codes []string
	for _, w := range r.Summary.Warnings {
		codes = append(codes, w.Code)
	}
	if got := strings.Join(codes, " "); got != "requests_failed cached_tokens_missing few_samples records_unreadable" {
		t.Errorf("the warnings are %s", got)
	}
}

func TestARecordingOfOnlyFailuresHasAReport(t *testing.T) {
	r := explain(t, testenv.Lines(t, row(0, `"status":502`), row(9, `"status":502`)))
	if r.Summary.Errored.Steady != 2 || r.Summary.Verdict.State != verdict.NothingSucceeded {
		t.Errorf("got %+v", r.Summary)
	}
}

func TestTheFailuresOfLogsCount(t *testing.T) {
	for name, line := range map[string]string{
		"litellm": `{"call_type":"acompletion","startTime":1772442000,"endTime":1772442003,"prompt_tokens":0,"status":"failure","model":"m"}`,
		"pi": `{"type":"session","version":3,"id":"s","timestamp":"2026-03-02T09:00:00Z","cwd":"/"}` + "\n" + `{"type":"message","id":"a","parentId":null,"timestamp":"2026-03-02T09:00:03Z",` +
			`"message":{"role":"assistant","model":"m","stopReason":"error","timestamp":1772442000000}}`,
		"claude-code": `{"type":"system","subtype":"api_error","sessionId":"s","uuid":"e","timestamp":"2026-03-02T09:00:00Z"}`,
		"otel": `{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"1","spanId":"1","startTimeUnixNano":"1772442000000000000","endTimeUnixNano":"1772442003000000000",` +
			`"status":{"code":2},"attributes":[{"key":"gen_ai.request.model","value":{"stringValue":"m"}}]}]}]}]}`,
	} {
		// A log may hold a row twice.
		if r := explain(t, testenv.Lines(t, line, line)); r.Summary.Errored.Steady != 1 || r.Summary.RunStartUnix != monday {
			t.Errorf("%s has %d errors from %v, want 1", name, r.Summary.Errored.Steady, r.Summary.RunStartUnix)
		}
	}
}

func TestLiteLLMTellsTheFirstTokenOfAStream(t *testing.T) {
	const format = `{"call_type":"acompletion","startTime":%d,"completionStartTime":%g,"endTime":%d,"prompt_tokens":100,"completion_tokens":11,"model":"m"}`
	got := explain(t, testenv.Lines(t, fmt.Sprintf(format, monday, monday+0.5, monday+2), fmt.Sprintf(format, monday+10, monday+12.0, monday+12))).Summary.Windows.Steady
	if got.TTFT.Count != 1 || *got.TTFT.P50 != 0.5 || got.ExpectedCacheHitRatio != nil {
		t.Errorf("got TTFT %+v, and the expected hit ratio %v", got.TTFT, got.ExpectedCacheHitRatio)
	}
}

func TestATaskFailsUnlessItsTurnIsSentAgain(t *testing.T) {
	s := new(server)
	r := explain(t, recordOn(t, s, func(url string) {
		retries, givesUp, neverStarts := newAgent(s, url, "retries", 1), newAgent(s, url, "gives up", 2), newAgent(s, url, "never starts", 3)
		for _, a := range []*agent{retries, givesUp} {
			a.task()
			a.say(60)
			a.turn(true)
			a.send(message{}, http.StatusTooManyRequests)
		}
		retries.turn(false)
		neverStarts.say(60)
		neverStarts.send(message{}, http.StatusTooManyRequests)
		neverStarts.send(message{}, http.StatusTooManyRequests)
	}))
	got := r.Summary.Windows.Steady
	if tasks := got.Tasks; got.ErrorCount != 4 || tasks.Count != 5 || tasks.FailedCount != 2 || tasks.Time.Count != 3 || tasks.Slowdown != nil || !strings.Contains(tasks.SlowdownUnknown, "real traffic") {
		t.Errorf("got %d errors, and the tasks %+v", got.ErrorCount, tasks)
	}
}

func TestOnlyAFailureOfItsOwnFailsATask(t *testing.T) {
	refuse := func(a *agent) { a.send(message{}, http.StatusTooManyRequests) }
	for name, c := range map[string]struct {
		play          func(*agent)
		tasks, failed int
	}{
		"in mid-task":            {refuse, 1, 1},
		"after a reminder":       {func(a *agent) { a.say(10); refuse(a) }, 1, 1},
		"before another message": {func(a *agent) { refuse(a); a.task() }, 2, 1},
		"of a title": {func(a *agent) {
			a.turn(false)
			a.Tools, a.Messages = nil, []message{{Role: "user", Content: "Make a title."}}
			refuse(a)
		}, 1, 0},
	} {
		for _, session := range []string{"one", ""} {
			s := new(server)
			got := explain(t, recordOn(t, s, func(url string) {
				a := newAgent(s, url, session, 1)
				a.say(60)
				a.turn(true)
				a.turn(true)
				c.play(a)
			})).Summary.Windows.Steady.Tasks
			if got.Count != c.tasks || got.FailedCount != c.failed {
				t.Errorf("%s, with the id %q: %d of %d tasks failed, want %d of %d", name, session, got.FailedCount, got.Count, c.failed, c.tasks)
			}
		}
	}
}

func TestAnAgentsLogTellsWhichTasksFailed(t *testing.T) {
	// u is a person's message, a is an answer and e is an error.
	for messages, want := range map[string][2]int{"uea": {1, 0}, "uae": {1, 1}, "ueeua": {2, 1}, "uaue": {2, 1}} {
		lines := []string{`{"type":"session","id":"s","timestamp":"2026-03-02T09:00:00Z","cwd":"/"}`}
		for i, kind := range messages {
			lines = append(lines, fmt.Sprintf(`{"type":"message","timestamp":"2026-03-02T09:0%d:03Z","message":{"timestamp":%d000,%s}}`, i, monday+60*i, map[rune]string{
				'u': `"role":"user"`, 'a': `"role":"assistant","usage":{"input":900,"output":9}`, 'e': `"role":"assistant","stopReason":"error"`,
			}[kind]))
		}
		if got := explain(t, testenv.Lines(t, lines...)).Summary.Windows.Steady.Tasks; [2]int{got.Count, got.FailedCount} != want {
			t.Errorf("%s: %d tasks, of which %d failed; want %v", messages, got.Count, got.FailedCount, want)
		}
	}
}

func TestAReportNamesNoFolderUnderTheLogs(t *testing.T) {
	team := t.TempDir()
	own := filepath.Join(team, "someone")
	if err := os.Mkdir(own, 0o777); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"traffic.jsonl", "copy.jsonl"} {
		testenv.WriteFile(t, filepath.Join(own, name), samePrompt(0, 1)+"\n{\"damaged\n"+samePrompt(4, 1)+"\n")
	}
	out := t.TempDir()
	explain(t, team, "out="+out)
	for _, path := range testenv.Must(filepath.Glob(filepath.Join(out, "*"))) {
		text := string(testenv.Must(os.ReadFile(path)))
		if strings.Contains(text, "someone") || filepath.Base(path) == folder.ReportFile && !strings.Contains(text, "skipped rows that are damaged") {
			t.Errorf("%s names the folder, or lacks the note", filepath.Base(path))
		}
	}
}

func TestAPartIsJudgedByTheCacheThatTheWholeHasFilled(t *testing.T) {
	path := testenv.Lines(t, samePrompt(0, 1), samePrompt(3600, 1), row(3700, `"model":"000000000000000b"`), samePrompt(7200, 1))
	for _, period := range [][]string{{"from=30m", "to=90m"}, {"from=2026-03-02T09:30", "to=2026-03-02T10:30"}} {
		r := explain(t, path, period...)
		if s := r.Summary; s.Attempted.Steady != 2 || s.RunStartUnix != monday+1800 || s.Windows.Steady.WallClockS != 3600 || *r.Analysis.Attribution.LostByServer != 1280 {
			t.Errorf("%q: got %d requests in %v s from %v, and %+v", period, s.Attempted.Steady, s.Windows.Steady.WallClockS, s.RunStartUnix, r.Analysis.Attribution)
		}
	}
	// Nothing shows that the recorder ran before its first row, or after its last.
	if s := explain(t, path, "from=2026-03-01", "to=2026-03-09").Summary; s.Windows.Steady.WallClockS != 7220 {
		t.Errorf("the window lasts %v s", s.Windows.Steady.WallClockS)
	}
	if s := explain(t, path, "only-model=model1").Summary; s.Attempted.Steady != 1 {
		t.Errorf("--only-model leaves %d requests", s.Attempted.Steady)
	}
}

func TestWhatCannotBeToldIsRefused(t *testing.T) {
	log := claudeLog(t, [2]int{6400, 0})
	for flag, want := range map[string]string{
		"slo-ttft=1s": "no times of first tokens", "slo-tpot=1s": "no times of first tokens",
		"from=2027-01-01": "runs from 2026-03-02 09:00:00", "only-model=other": "matches no model",
	} {
		if _, err := read(t, log, flag); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: the error is %v, want one with %q", flag, err, want)
		}
	}
	for _, path := range []string{testenv.Lines(t, `{"timestamp":0,"input_length":9,"output_length":1}`), testenv.Lines(t, "hello"), t.TempDir()} {
		if _, err := read(t, path); !errors.Is(err, formats.ErrNoTraffic) {
			t.Errorf("the error is %v", err)
		}
	}
}

func TestNothingIsWrittenAmongAnAgentsLogs(t *testing.T) {
	home := t.TempDir()
	projects := filepath.Join(home, ".claude", "projects")
	if err := errors.Join(os.MkdirAll(projects, 0o777), os.Rename(claudeLog(t, [2]int{6400, 0}), filepath.Join(projects, "s.jsonl")), os.Symlink(projects, filepath.Join(home, "link"))); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TMPDIR", t.TempDir())
	for dir, path := range map[string]string{projects: "s.jsonl", filepath.Dir(projects): "projects", filepath.Join(home, "link"): ".", home: "link"} {
		t.Chdir(dir)
		traffic := testenv.Must(read(t, path))
		traffic.setup.Out = filepath.Join(home, "link", "new", "out")
		if _, err := traffic.Save(t.Context(), ""); !errors.Is(err, ErrAmongLogs) {
			t.Errorf("the error is %v", err)
		}
		traffic.setup.Out = ""
		if run := testenv.Must(traffic.Save(t.Context(), "")); strings.HasPrefix(run.Dir, "runs") != (dir == home) {
			t.Errorf("in %s the folder is %s", dir, run.Dir)
		}
	}
	if entries := testenv.Must(filepath.Glob(filepath.Join(home, ".claude", "*", "*"))); len(entries) != 1 {
		t.Errorf("the agent's folder has %q", entries)
	}
}

// weeks returns a recording of three weeks, with 30 requests in each hour from 9 to 17. One hour has 90, and another is slow.
func weeks(t *testing.T) string {
	var lines []string
	for hour := range 21 * 24 {
		count, ttft := 30, 0.5
		switch {
		case hour%24 >= 8:
			continue
		case hour == 8*24+2:
			count = 90
		case hour == 15*24+5:
			ttft = 1.5
		}
		for i := range count {
			lines = append(lines, row(3600*hour+600+30*i, fmt.Sprintf(`"ttft_s":%g,"cached_tokens":%d`, ttft, min(len(lines), 1)*1264)))
		}
	}
	return testenv.Lines(t, lines...)
}

func TestWeeksHaveTheirHoursByTheClock(t *testing.T) {
	r := explain(t, weeks(t))
	hours := r.Summary.Hours
	if len(hours) != 21*8 || hours[0].UTC != "2026-03-02 09:00" || hours[0].RequestCount != 30 || hours[8*8+2].UTC != "2026-03-10 11:00" || hours[8*8+2].RequestCount != 90 {
		t.Fatalf("got %d hours, the first %+v", len(hours), hours[0])
	}
	if !hasFinding(r, "2026-03-17 14:00 UTC") {
		t.Errorf("the findings are %q", r.Analysis.Findings)
	}
}

func TestThePageShowsOnlyWhatRealTrafficTells(t *testing.T) {
	testenv.Real(t)
	s := new(server)
	recorded := recordOn(t, s, func(url string) {
		a := newAgent(s, url, "one", 1)
		a.task()
		a.Tools = a.Tools[1:]
		a.task()
		a.send(message{}, http.StatusBadGateway)
	})
	page := func(path string) string { return explain(t, path).Run.Path(folder.ReportFile) }
	long := page(weeks(t))
	wants := []string{"a change in the tools", "Lost by either", "2 Mar 09:10:00 to 22 Mar", "Busiest hours"}
	for i, seen := range browser.Open(t,
		browser.Visit{Name: "recording", Path: page(recorded), Medium: browser.Desktop},
		browser.Visit{Name: "log", Path: page(claudeLog(t, [2]int{6400, 0}, [2]int{12800, 0})), Medium: browser.Paper},
		browser.Visit{Name: "weeks", Path: long, Medium: browser.Desktop},
		browser.Visit{Name: "weeks", Path: long, Medium: browser.DarkPhone},
	) {
		if !strings.Contains(seen.Text, wants[i]) {
			t.Errorf("page %d lacks %q", i, wants[i])
		}
		for _, word := range []string{"--scrape", "--engine-logs", "--worker-header", "Dispatch lag", "priming", "Seed", "Replay", "Run longer"} {
			if strings.Contains(seen.Text, word) {
				t.Errorf("page %d speaks of %q", i, word)
			}
		}
	}
}
