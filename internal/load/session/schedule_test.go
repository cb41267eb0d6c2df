package session_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload/prompt"
	"github.com/turnload/turnload/metrics"
	"github.com/turnload/turnload/replay"
	"github.com/turnload/turnload/srr"
	"github.com/turnload/turnload/trace"
)

const ms = time.Millisecond

func mooncake(milliseconds int64) string {
	return fmt.Sprintf(`{"timestamp":%d,"input_length":512,"output_length":1,"hash_ids":[1]}`, milliseconds)
}

// weka is a session whose first turn (0 to 1 s) launches a subagent of two turns
// (1.5 to 5 s), after which its second turn follows at 6 s.
func weka(status string) string {
	request := func(at, took, think float64) string {
		return fmt.Sprintf(`{"t":%v,"type":"n","in":64,"out":5,"hash_ids":[1],"api_time":%v,"think_time":%v}`, at, took, think)
	}
	timing := `"t":5,"duration_ms":3500`
	if status == "async_launched" {
		timing = `"t":1.5,"duration_ms":null`
	}
	return fmt.Sprintf(`{"id":"w","block_size":64,"hash_id_scope":"local","requests":[%s,{"type":"subagent","agent_id":"a","status":%q,%s,"requests":[%s,%s]},%s]}`,
		request(0, 1, 0), status, timing, request(0, 1, 0), request(2.5, 1, 1.5), request(6, 1, 5))
}

func TestWhenTurnsLeave(t *testing.T) {
	thinking := []string{turn(1, -1, 0), turn(2, 1, 1, think(0.2)), turn(3, 2, 11, think(8))}
	gaps := []string{turn(1, -1, 0), turn(2, 1, 1), turn(3, 2, 1.1)}
	byTimestamp := session.Player{Dispatch: session.DispatchTimestamp}
	for name, c := range map[string]struct {
		rows    []string
		x       trace.Transform
		player  session.Player
		service time.Duration
		limit   int
		want    string
	}{
		"rows out of order":          {rows: []string{mooncake(2000), mooncake(0), mooncake(1000)}, want: "2@0 3@1 1@2"},
		"and from an epoch":          {rows: []string{mooncake(1.7e12 + 2000), mooncake(1.7e12), mooncake(1.7e12 + 1000)}, want: "2@0 3@1 1@2"},
		"a slow server delays none":  {rows: []string{mooncake(0), mooncake(1000)}, service: time.Hour, want: "1@0 2@1"},
		"think time after finish":    {rows: thinking, want: "1@0 2@0.5 3@8.8"},
		"a gap after dispatch":       {rows: gaps, want: "1@0 2@1 3@1.3"},
		"timestamps":                 {rows: thinking, player: byTimestamp, want: "1@0 2@1 3@11"},
		"timestamps and a backlog":   {rows: thinking, player: byTimestamp, service: 3 * time.Second, want: "1@0 2@3 3@11"},
		"speed":                      {rows: append(thinking, turn(4, -1, 20)), x: trace.Transform{Speed: 2}, want: "1@0 2@0.4 3@4.7 4@10"},
		"back to back":               {rows: thinking, x: trace.Transform{ThinkScale: new(0.0)}, want: "1@0 2@0.3 3@0.6"},
		"a capped wait":              {rows: thinking, x: trace.Transform{MaxThink: time.Second}, want: "1@0 2@0.5 3@1.8"},
		"a capped session":           {rows: thinking, x: trace.Transform{MaxTurns: 2}, want: "1@0 2@0.5"},
		"branches in time order":     {rows: []string{turn(1, -1, 0), turn(3, 1, 2), turn(2, 1, 1.9)}, want: "1@0 2@1.9 3@2.2"},
		"a skipped turn is no time":  {rows: thinking, limit: 150, want: "1@0 2@0.5 3@8.5"},
		"two slots":                  {rows: append(gaps, turn(4, -1, 50), turn(5, -1, 60)), player: session.Player{Concurrency: 2}, want: "1@0 4@0 5@0.3 2@1 3@1.3"},
		"a subagent is awaited":      {rows: []string{weka("completed")}, want: "1@0 2@0.8 3@2.6 4@3.9"},
		"however slow it is":         {rows: []string{weka("completed")}, service: 6 * time.Second, want: "1@0 2@6.5 3@14 4@21"},
		"its waits scale":            {rows: []string{weka("completed")}, x: trace.Transform{ThinkScale: new(2.0)}, want: "1@0 2@1.3 3@4.6 4@6.9"},
		"it keeps to its timestamps": {rows: []string{weka("completed")}, player: byTimestamp, want: "1@0 2@1.5 3@4 4@6"},
		"an async one is not":        {rows: []string{weka("async_launched")}, service: 6 * time.Second, want: "1@0 2@6.5 4@11 3@14"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.service == 0 {
				c.service = 300 * ms
			}
			c.player.Windows.Steady = 2 * time.Hour
			o := play(t, c.player, limited(takes(c.service), c.limit), replay.Recorded(load(t, c.x, c.rows...)))
			expect(t, "schedule", o.schedule(), c.want)
			expect(t, "error", o.err, nil)
		})
	}
}

func TestWindows(t *testing.T) {
	rows := []string{
		turn(1, -1, 0), turn(2, 1, 1), turn(3, 2, 5.9), turn(4, 3, 6.5), turn(5, 4, 6.9), turn(6, 5, 60),
		turn(7, -1, 0.999), turn(8, -1, 6),
	}
	p := session.Player{Windows: metrics.Windows{Warmup: time.Second, Steady: 5 * time.Second, Drain: time.Second}}
	o := play(t, p, takes(300*ms), replay.Recorded(load(t, trace.Transform{}, rows...)))
	expect(t, "records", o.each(func(r metrics.Record) string { return fmt.Sprintf("%s:%s:%s", r.ChatID, r.Window, r.Status) }),
		"1:warmup:ok 7:warmup:ok 2:steady:ok 3:steady:ok 4:drain:ok 5:drain:cancelled")
	expect(t, "length", o.length, 7*time.Second)
	expect(t, "error", o.err, nil)
	closing := o.samples[len(o.samples)-1]
	expect(t, "closing sample", fmt.Sprint(closing.Unix-o.start, closing.SessionsArrived, closing.LiveSessions, closing.InFlight), "7 2 1 0")
	expect(t, "third sample", fmt.Sprint(o.samples[2].Unix-o.start, o.samples[2].Window, o.samples[2].LiveSessions), "2steady1")

	// The steady window runs its length even if nothing is alive, and the drain need not.
	expect(t, "length", play(t, p, takes(300*ms), replay.Recorded(load(t, trace.Transform{}, turn(1, -1, 0), turn(2, -1, 9)))).length, 6*time.Second)
}

func TestConcurrencyPlaysTheTraceAgainWithFreshIDsAndTokens(t *testing.T) {
	p := session.Player{Concurrency: 1, Salt: "s", Windows: metrics.Windows{Steady: 4 * time.Second, Drain: time.Second}}
	o := play(t, p, described{takes(900 * ms), backend.Info{Endpoints: []string{"a", "b"}}}, replay.Cycled(load(t, trace.Transform{}, turn(1, -1, 0), turn(2, 1, 0, think(0)))))
	expect(t, "schedule", o.schedule(), "1@0 2@0.9 1@1.8 2@2.7 1@3.6 2@4.5")
	expect(t, "requests", o.each(func(r metrics.Record) string {
		_, id, _ := strings.Cut(r.RequestID, "-")
		return fmt.Sprint(r.EndpointURL, "/", id, "/", *r.ExpectedCachedTokens)
	}), "a/0:1:1:0/0 a/0:2:2:1/110 b/1:1:1:0/0 b/1:2:2:1/110 a/2:1:1:0/0 a/2:2:2:1/110")
}

func TestAPrefixIsExpectedOnlyOnceItsPromptHasHadAToken(t *testing.T) {
	o := play(t, session.Player{}, takes(300*ms), replay.Recorded(load(t, trace.Transform{}, mooncake(0), mooncake(99), mooncake(101))))
	expect(t, "expected", o.each(func(r metrics.Record) string { return fmt.Sprint(*r.ExpectedCachedTokens, "/", r.SharedPrefixTokens) }), "0/512 0/512 512/512")
}

func TestTheContextLimitIsExact(t *testing.T) {
	row := func(output int) string {
		return fmt.Sprintf(`{"chat_id":%d,"parent_chat_id":-1,"timestamp":0,"input_length":4000,"output_length":%[1]d}`, output)
	}
	o := play(t, session.Player{}, limited(takes(ms), 4096), replay.Recorded(load(t, trace.Transform{}, row(96), row(97))))
	expect(t, "records", o.each(func(r metrics.Record) string { return fmt.Sprint(r.Status, r.DispatchUnix == nil) }), "okfalse skippedtrue")
}

func TestTheRateCapShowsAsDispatchLag(t *testing.T) {
	o := play(t, session.Player{MaxRequestRate: 2}, takes(ms), replay.Recorded(load(t, trace.Transform{}, mooncake(0), mooncake(100), mooncake(200))))
	expect(t, "lag", o.each(func(r metrics.Record) string { return fmt.Sprintf("%.3f", *r.DispatchUnix-r.DueUnix) }), "0.000 0.400 0.800")
	expect(t, "TTFT and latency", o.each(func(r metrics.Record) string { return fmt.Sprint(*r.TTFTS, *r.LatencyS) }), "0.000333 0.001 0.000333 0.001 0.000333 0.001")
}

func TestTimesOfARecord(t *testing.T) {
	for _, c := range []struct {
		events, tokens int
		last           time.Duration
		want           string
	}{{2, 2, 200 * ms, "0.1"}, {1, 1, 100 * ms, "null"}, {25, 100, 1060 * ms, "0.009696969"}} {
		var send server = func(_ context.Context, req *backend.Request) *client.Result {
			now := time.Now()
			req.OnDispatch(now)
			r := &client.Result{Status: metrics.StatusOK, Dispatch: now, FirstToken: now.Add(100 * ms), LastToken: now.Add(c.last), Finish: now.Add(1700 * ms), Events: c.events}
			r.Usage.Completion = c.tokens
			return r
		}
		r := play(t, session.Player{}, send, replay.Recorded(load(t, trace.Transform{}, mooncake(0)))).records[0]
		tpot := "null"
		if r.TPOTS != nil {
			tpot = fmt.Sprint(*r.TPOTS)
		}
		expect(t, "TTFT, latency and TPOT", fmt.Sprint(*r.TTFTS, *r.LatencyS, " ", tpot), "0.1 1.7 "+c.want)
	}
}

func TestAFailedTurnDoesNotEndItsSession(t *testing.T) {
	calls := 0
	var secondFails server = func(ctx context.Context, req *backend.Request) *client.Result {
		if calls++; calls == 2 {
			return fails(ctx, req)
		}
		return takes(ms)(ctx, req)
	}
	o := play(t, session.Player{}, secondFails, replay.Recorded(load(t, trace.Transform{}, turn(1, -1, 0), turn(2, 1, 1), turn(3, 2, 2))))
	expect(t, "records", o.each(func(r metrics.Record) string {
		return fmt.Sprintf("%s/%v/%d", r.Status, r.ReplyFed, *r.ExpectedCachedTokens)
	}),
		"ok/false/0 error/true/110 ok/false/110")
}

func TestARunWithoutTokensGivesUp(t *testing.T) {
	o := play(t, session.Player{}, server(fails), srr.Arrivals(load(t, trace.Transform{}, mooncake(0)), 1, 1))
	if len(o.records) != 20 || o.err == nil || !strings.Contains(o.err.Error(), "no such model") {
		t.Errorf("%d records, and the error %v", len(o.records), o.err)
	}
}

func TestWhateverStopsARunEveryRequestGetsItsRecord(t *testing.T) {
	cause := errors.New("stop")
	arrivals := replay.Recorded(load(t, trace.Transform{}, mooncake(0), mooncake(500), mooncake(900), mooncake(5000)))
	for _, byEmit := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			defer time.AfterFunc(1100*ms, func() { cancel(cause) }).Stop()
			var statuses []metrics.Status
			err := run(ctx, session.Player{}, takes(time.Second), arrivals, func(r metrics.Record) error {
				if statuses = append(statuses, r.Status); byEmit {
					return cause
				}
				return nil
			})
			expect(t, "statuses", fmt.Sprint(statuses), "[ok cancelled cancelled]")
			expect(t, "error", err, cause)
		})
	}
}

// The bubble also fails the test if a goroutine is left or all are blocked.
func TestARunStopsAtOnceWhateverItIsDoing(t *testing.T) {
	loaded := load(t, trace.Transform{}, weka("completed"))
	rapid.Check(t, func(draws *rapid.T) {
		upTo := func(most int, name string) time.Duration {
			return time.Duration(rapid.IntRange(0, most).Draw(draws, name)) * 500 * ms
		}
		p := session.Player{
			Windows:        metrics.Windows{Steady: 10 * time.Second, Drain: upTo(2, "drain")},
			Dispatch:       rapid.SampledFrom([]session.Dispatch{session.DispatchThink, session.DispatchTimestamp}).Draw(draws, "dispatch"),
			Concurrency:    rapid.IntRange(0, 2).Draw(draws, "concurrency"),
			MaxRequestRate: float64(rapid.IntRange(0, 3).Draw(draws, "cap")),
			OnSample:       func(metrics.Sample) error { return nil },
		}
		serve, wait, patience := takes(upTo(8, "service")+ms), upTo(10, "wait"), upTo(60, "patience")
		var sent, recorded atomic.Int64
		var late time.Duration
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			deadline, _ := ctx.Deadline()
			if wait > 0 {
				p.StartAt = time.Now().Add(wait)
			}
			p.OnPrime = func(metrics.Record) error { recorded.Add(1); return nil }
			p.OnStart = func(start time.Time) error {
				ends := []time.Time{deadline, start.Add(p.Windows.Steady + p.Windows.Drain)}
				deadline = slices.MaxFunc([]time.Time{time.Now(), slices.MinFunc(ends, time.Time.Compare)}, time.Time.Compare)
				return nil
			}
			_ = run(ctx, p, server(func(ctx context.Context, req *backend.Request) *client.Result {
				sent.Add(1)
				return serve(ctx, req)
			}), srr.WarmArrivals(loaded, 2, 1), p.OnPrime) // whether it reaches its end depends on the draws
			late = time.Since(deadline)
		})
		if late >= time.Microsecond || sent.Load() != recorded.Load() {
			draws.Fatalf("it ended %v late, with %d records of %d requests", late, recorded.Load(), sent.Load())
		}
	})
}

func TestStartAt(t *testing.T) {
	arrivals := replay.Recorded(load(t, trace.Transform{}, mooncake(0), mooncake(3000)))
	bubbleStart := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	for offset, want := range map[time.Duration]string{time.Minute: "1@0 2@3", -2 * time.Second: "1@2 2@3"} {
		o := play(t, session.Player{StartAt: bubbleStart.Add(offset)}, takes(ms), arrivals)
		expect(t, "start", o.start, float64(bubbleStart.Add(offset).Unix()))
		expect(t, "schedule", o.schedule(), want)
	}
}

func TestArrivalsThatWouldFakeCacheHitsAreRefused(t *testing.T) {
	first := func() replay.Arrival {
		return slices.Collect(replay.Recorded(load(t, trace.Transform{}, mooncake(0))))[0]
	}
	a, foreign := first(), first()
	foreign.N = 1
	url := new(testenv.Perfect).Start(t).URL
	for want, second := range map[string]replay.Arrival{"must rise": a, "one trace": foreign, "no session": {N: 1}} {
		p := replay.Player{Target: replay.Target{Endpoints: []string{url}}}
		err := p.Run(t.Context(), slices.Values([]replay.Arrival{a, second}), func(metrics.Record) error { return nil })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAShardThatDoesNotExistIsEmpty(t *testing.T) {
	endless := replay.Cycled(load(t, trace.Transform{}, mooncake(0)))
	for _, part := range [][2]int{{0, 0}, {2, 2}, {-1, 2}} {
		expect(t, "arrivals", len(slices.Collect(replay.Shard(endless, part[0], part[1]))), 0)
	}
}

func TestTurnsNeverOverlapAndIDsNeverRepeat(t *testing.T) {
	rapid.Check(t, func(draws *rapid.T) {
		workload, err := trace.Synthesize(trace.SynthOptions{Seed: rapid.Uint64().Draw(draws, "seed"), Sessions: 3})
		if err != nil {
			draws.Fatal(err)
		}
		p := session.Player{
			Windows:     metrics.Windows{Warmup: time.Second, Steady: 20 * time.Second, Drain: time.Second},
			Dispatch:    rapid.SampledFrom([]session.Dispatch{session.DispatchThink, session.DispatchTimestamp}).Draw(draws, "dispatch"),
			Concurrency: rapid.IntRange(0, 2).Draw(draws, "concurrency"), NoHashIDs: true,
		}
		o := play(t, p, takes(time.Duration(rapid.IntRange(1, 4000).Draw(draws, "service"))*ms), srr.Arrivals(workload, 1, 7))
		finished, seen := make(map[string]float64), make(map[string]bool)
		for _, r := range o.records {
			if *r.DispatchUnix < finished[r.SessionID] || *r.DispatchUnix < r.DueUnix || seen[r.RequestID] {
				draws.Fatalf("%s left at %f", r.RequestID, *r.DispatchUnix-o.start)
			}
			finished[r.SessionID], seen[r.RequestID] = *r.FinishUnix, true
		}
	})
}

func TestARequestBelongsToTheWindowInWhichItLeft(t *testing.T) {
	// All are due in the warmup, and the cap lets one go each second.
	p := session.Player{MaxRequestRate: 1, Windows: metrics.Windows{Warmup: 500 * ms, Steady: time.Second, Drain: time.Second}}
	o := play(t, p, takes(ms), replay.Recorded(load(t, trace.Transform{}, mooncake(0), mooncake(100), mooncake(200))))
	expect(t, "windows", o.each(func(r metrics.Record) string { return string(r.Window) }), "warmup steady drain")
}

func TestChatHitsAreExpectedInTheServersOwnCount(t *testing.T) {
	var countsMore server = func(ctx context.Context, req *backend.Request) *client.Result {
		r := takes(ms)(ctx, req)
		r.Usage.Prompt = req.Prompt.Len() * 5 / 4
		return r
	}
	arrivals := replay.Recorded(load(t, trace.Transform{}, mooncake(0), mooncake(1000)))
	for chat, want := range map[*prompt.Chat]string{{PerWord: 1}: "0/640 640/640", nil: "0/512 512/512"} {
		o := play(t, session.Player{}, described{countsMore, backend.Info{Endpoints: []string{"a"}, Chat: chat}}, arrivals)
		expect(t, "expected and shared", o.each(func(r metrics.Record) string { return fmt.Sprint(*r.ExpectedCachedTokens, "/", r.SharedPrefixTokens) }), want)
	}
}

func TestASessionIsDueWhenItsSlotBecameFree(t *testing.T) {
	p := session.Player{Concurrency: 1, MaxRequestRate: 1}
	o := play(t, p, takes(250*ms), replay.Recorded(load(t, trace.Transform{}, mooncake(0), mooncake(9000))))
	expect(t, "due", o.each(func(r metrics.Record) string { return fmt.Sprint(r.DueUnix - o.start) }), "0 0.25")
}

func TestAReplyThatLostAnIDIsNotFedBack(t *testing.T) {
	var losesOne server = func(ctx context.Context, req *backend.Request) *client.Result {
		r := takes(ms)(ctx, req)
		r.IDs = make([]uint32, req.MaxTokens-1)
		return r
	}
	second := play(t, session.Player{}, losesOne, replay.Recorded(load(t, trace.Transform{}, turn(1, -1, 0), turn(2, 1, 1)))).records[1]
	expect(t, "fed, missing and expected", fmt.Sprint(second.ReplyFed, second.ReplyMissing, *second.ExpectedCachedTokens), "false true 100")
}

func TestAFailedRequestWithoutACountHasNoTPOT(t *testing.T) {
	var breaksOff server = func(ctx context.Context, req *backend.Request) *client.Result {
		r := takes(300*ms)(ctx, req)
		r.Status, r.IDCount, r.Events, r.MaxGap = metrics.StatusError, 0, 2, 200*ms
		return r
	}
	r := play(t, session.Player{}, breaksOff, replay.Recorded(load(t, trace.Transform{}, turn(1, -1, 0)))).records[0]
	expect(t, "TTFT, longest gap and TPOT", fmt.Sprint(*r.TTFTS, *r.MaxGapS, r.TPOTS), "0.1 0.2 <nil>")
}

func TestSlowCallbacksLoseNoRecordAndKeepTheOrder(t *testing.T) {
	p := session.Player{Concurrency: 1, Windows: metrics.Windows{Steady: 20 * time.Second, Drain: ms}}
	arrivals := replay.Cycled(load(t, trace.Transform{}, mooncake(0)))
	synctest.Test(t, func(t *testing.T) {
		next := 0
		err := run(t.Context(), p, takes(ms), arrivals, func(r metrics.Record) error {
			expect(t, "arrival", r.ArrivalIndex, next)
			next++
			runtime.Gosched()
			return nil
		})
		expect(t, "records and error", fmt.Sprint(next, err), "20000 <nil>")
	})
}

func TestARecordKeepsTheOutputLengthThatACapCut(t *testing.T) {
	r := play(t, session.Player{}, takes(ms), replay.Recorded(load(t, trace.Transform{MaxOutput: 3}, turn(1, -1, 0)))).records[0]
	expect(t, "recorded and requested", fmt.Sprint(r.OutputLength, r.RequestedOutputTokens), "10 3")
}
