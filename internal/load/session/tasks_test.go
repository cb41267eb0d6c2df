package session_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
	"github.com/turnload/turnload/replay"
	"github.com/turnload/turnload/trace"
)

const asks = `"starts_task":true`

func took(seconds float64) string { return fmt.Sprintf(`"service_time":%v`, seconds) }

func subagent(name string, more ...string) string {
	return strings.Join(append(more, fmt.Sprintf(`"session_id":%q,"parent_session_id":"main"`, name)), ",")
}

func (o outcome) tally(slowdown float64) *metrics.Tally {
	tally := &metrics.Tally{TaskSlowdown: slowdown}
	for _, r := range o.records {
		tally.Add(&r)
	}
	return tally
}

// tasks spells each task's time, model time and slowdown.
func (o outcome) tasks() string {
	var words []string
	for _, task := range slices.SortedFunc(o.tally(0).Tasks(), func(a, b metrics.Task) int { return int(1000 * (a.StartUnix - b.StartUnix)) }) {
		state := map[bool]string{true: " cut"}[task.Cut] + map[bool]string{true: " failed"}[task.Failed] + map[bool]string{true: " skipped"}[task.Skipped]
		words = append(words, fmt.Sprintf("%.4g/%.4g/%.3g%s", task.TimeS, task.ModelTimeS, task.Slowdown, state))
	}
	return strings.Join(words, ", ")
}

// failing is a server on which one chat id fails.
func failing(chatID string, others server) server {
	return func(ctx context.Context, req *backend.Request) *client.Result {
		if strings.Split(req.RequestID, ":")[2] == chatID {
			return fails(ctx, req)
		}
		return others(ctx, req)
	}
}

// Every request took 1 s when it was recorded, and takes 3 s now.
func TestTaskTimes(t *testing.T) {
	const main = `"session_id":"main"`
	one := took(1)
	// A task with 4 s of tools, a person who reads for a minute, and a task of one request.
	two := []string{turn(1, -1, 0, one, asks), turn(2, 1, 5, one), turn(3, 2, 66, one, asks)}
	// Of two subagents side by side, one has three quick turns and the other a slow tool, so the longer one changes.
	parallel := []string{
		turn(1, -1, 0, one, asks, main), turn(9, 1, 8, one, main),
		turn(2, -1, 1, one, subagent("a")), turn(3, 2, 2, one, subagent("a")), turn(4, 3, 3, one, subagent("a")),
		turn(5, -1, 1, one, subagent("b")), turn(6, 5, 4.5, one, subagent("b")),
	}
	background := func(more ...string) []string {
		return []string{turn(1, -1, 0, one, asks, main), turn(2, -1, 1.5, one, subagent("a", append(more, `"async":true`)...)), turn(3, 1, 2, one, main)}
	}
	for name, c := range map[string]struct {
		rows          []string
		x             trace.Transform
		player        session.Player
		fails         string
		limit, fitted int
		want          string
	}{
		"tools count, and the person does not":   {rows: two, want: "10/6/1.67, 3/3/3"},
		"both times have the scaled tools":       {rows: two, x: trace.Transform{ThinkScale: new(0.5)}, want: "8/6/2, 3/3/3"},
		"speed makes no recorded server faster":  {rows: two, x: trace.Transform{Speed: 2}, want: "8/6/2, 3/3/3"},
		"timestamps hide no slowness":            {rows: two, player: session.Player{Dispatch: session.DispatchTimestamp}, want: "8/6/1.67, 3/3/3"},
		"a smaller request has no recorded time": {rows: two, x: trace.Transform{Shrink: 2}, want: "10/6/0, 3/3/0"},
		"nor has a shorter reply":                {rows: two, x: trace.Transform{MaxOutput: 1}, want: "10/6/0, 3/3/0"},
		"half a task is none":                    {rows: append([]string{turn(4, 3, 70, one)}, two...), x: trace.Transform{MaxTurns: 3}, want: "10/6/1.67"},
		"a trace without durations":              {rows: []string{turn(1, -1, 0, asks), turn(2, 1, 5, think(4))}, want: "10/6/0"},
		"one request without":                    {rows: []string{turn(1, -1, 0, one, asks), turn(2, 1, 5), turn(3, 2, 25, one)}, want: "30/9/1.67"},
		"a trace without tasks":                  {rows: []string{turn(1, -1, 0, one), turn(2, 1, 5, one)}, want: ""},
		"subagents side by side":                 {rows: parallel, want: "17.5/15/1.94"},
		"one in the background":                  {rows: background(), want: "7/6/2.33"},
		"which fails":                            {rows: background(), fails: "2", want: "7/6/2.33 failed"},
		"as a side call may":                     {rows: background(`"class":"side_call"`), fails: "2", want: "7/6/2.33"},
		"a skipped turn":                         {rows: two, limit: 250, want: "10/6/1.67, 0/0/0 skipped"},
		"cut in a request":                       {rows: two, player: session.Player{Windows: metrics.Windows{Steady: 8 * time.Second}}, want: "8/4/1.33 cut"},
		"a summary is all slowdown":              {rows: two, fitted: 250, want: "10/6/1.67, 6/6/6"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.player.Windows.Steady == 0 {
				c.player.Windows.Steady = 2 * time.Hour
			}
			loaded := load(t, c.x, c.rows...).Compacted(c.fitted)
			o := play(t, c.player, limited(failing(c.fails, takes(3*time.Second)), c.limit), replay.Recorded(loaded))
			expect(t, "time/model time/slowdown", o.tasks(), c.want)
		})
	}
}

// recordedTimes is a server that takes a multiple of each request's recorded duration.
func recordedTimes(t *trace.Trace, factor float64) server {
	durations := map[string]time.Duration{}
	for turn := range workload.Reveal(t).AllTurns() {
		durations[turn.ChatID] = workload.Scale(max(turn.Service, 0), factor)
	}
	return func(ctx context.Context, req *backend.Request) *client.Result {
		return takes(durations[strings.Split(req.RequestID, ":")[2]])(ctx, req)
	}
}

func TestRecordedSessionsSlowDownAsTheirServerDoes(t *testing.T) {
	// Without tools, a task is all requests, whatever its subagents do.
	loaded := open(t, trace.Transform{ThinkScale: new(0.0)}, testenv.Shared(t, "traces/weka"))
	for _, factor := range []float64{0.5, 1, 2.4} {
		o := play(t, session.Player{Windows: metrics.Windows{Steady: 100 * time.Hour}, NoHashIDs: true}, recordedTimes(loaded, factor), replay.Recorded(loaded))
		tasks := o.tally(0).Summary(metrics.Steady, time.Hour).Tasks
		// 24 sessions, and 98 further messages after an end_turn.
		expect(t, "tasks", tasks.Count, 122)
		for task := range o.tally(0).Tasks() {
			if task.Cut || task.Slowdown > 0 && math.Abs(task.Slowdown/factor-1) > 0.01 {
				t.Errorf("on a server that takes %v times as long: %+v", factor, task)
			}
		}
		expect(t, "with a slowdown", tasks.Slowdown.Count >= 120, true)
	}
}

func TestCutTasksDoNotFlatter(t *testing.T) {
	// Ten tasks end at once. On the others the server hangs: five were recorded to take 1 s, and five 1,000 s.
	var rows []string
	for id := 1; id <= 20; id++ {
		rows = append(rows, turn(id, -1, 0, asks, took(map[bool]float64{false: 1, true: 1000}[id > 15])))
	}
	hangs := func(ctx context.Context, req *backend.Request) *client.Result {
		return takes(map[bool]time.Duration{false: time.Second, true: time.Hour}[req.Prompt.Len() > 1000])(ctx, req)
	}
	o := play(t, session.Player{Windows: metrics.Windows{Steady: 100 * time.Second}}, server(hangs), replay.Recorded(load(t, trace.Transform{}, rows...)))
	tasks := o.tally(2).Summary(metrics.Steady, time.Minute).Tasks
	expect(t, "started, cut, judged", [3]int{tasks.Count, tasks.CutCount, tasks.JudgedCount}, [3]int{20, 10, 15})
	expect(t, "attainment", stats.Or(tasks.Attainment, 0), 10.0/15)
	expect(t, "time p90", *tasks.Time.P90, 100)
	expect(t, "slowdown p90", *tasks.Slowdown.P90, 100)
	expect(t, "slowdown p50, which those that have just begun must not lower", *tasks.Slowdown.P50, 1)
}

func TestATaskUnderWayBelongsToNoWindow(t *testing.T) {
	loaded := load(t, trace.Transform{}, turn(1, -1, 0, took(1), asks), turn(2, 1, 5, took(1)), turn(3, 2, 66, took(1), asks))
	joins := func(yield func(replay.Arrival) bool) {
		for a := range replay.Recorded(loaded) {
			a.At = -3 * time.Second
			yield(a)
		}
	}
	o := play(t, session.Player{Windows: metrics.Windows{Steady: time.Hour}}, takes(2*time.Second), joins)
	expect(t, "tasks", o.tasks(), "2/2/2")
}
