package session_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
	"github.com/turnload/turnload/replay"
	"github.com/turnload/turnload/srr"
	"github.com/turnload/turnload/trace"
)

func TestSessionsJoinAtTheTurnTheyHaveReached(t *testing.T) {
	loaded := load(t, trace.Transform{}, turn(1, -1, 0), turn(2, 1, 10), turn(3, 2, 20), turn(4, 3, 100))
	source := slices.Collect(loaded.Sessions())[0]
	var arrivals []replay.Arrival
	// Long done; due after the run; two that join; and one that arrives within the run.
	for n, at := range []time.Duration{-200, -50, -17, -9, 2} {
		arrivals = append(arrivals, replay.Arrival{N: n, At: at * time.Second, Session: source})
	}
	o := play(t, session.Player{Windows: metrics.Windows{Steady: 5 * time.Second}}, takes(300*ms), slices.Values(arrivals))

	expect(t, "schedule", o.schedule(), "2@1 1@2 3@3")
	expect(t, "expected hits", o.each(func(r metrics.Record) string { return fmt.Sprint(*r.ExpectedCachedTokens) }), "100 0 200")
	var primed []string
	for _, r := range o.priming {
		primed = append(primed, fmt.Sprint(r.ArrivalIndex, r.TurnID, r.RequestedOutputTokens, *r.FinishUnix <= o.start && r.Window == metrics.Warmup))
	}
	slices.Sort(primed)
	expect(t, "priming", fmt.Sprint(primed), "[2 2 1 true 3 1 1 true]")
	closing := o.samples[len(o.samples)-1]
	expect(t, "arrived and live", fmt.Sprint(closing.SessionsArrived, closing.LiveSessions), "1 4")
}

func TestSessionsThatHaveSentSinceArePrimedToo(t *testing.T) {
	source := slices.Collect(load(t, trace.Transform{}, turn(1, -1, 0), turn(2, 1, 100)).Sessions())[0]
	primed := func(starts ...time.Duration) string {
		var arrivals []replay.Arrival
		for n, at := range starts {
			arrivals = append(arrivals, replay.Arrival{N: n, At: at * time.Second, Session: source})
		}
		o := play(t, session.Player{Windows: metrics.Windows{Steady: 5 * time.Second}}, takes(300*ms), slices.Values(arrivals))
		var indexes []int
		for _, r := range o.priming {
			indexes = append(indexes, r.ArrivalIndex)
		}
		slices.Sort(indexes)
		return fmt.Sprint(indexes)
	}
	// Only the session of 98 s ago comes back. Those that began earlier last sent 200 s and 50 s ago.
	expect(t, "one that finished since", primed(-300, -150, -98), "[1 2]")
	expect(t, "the newest, up to twice its tokens", primed(-98, -40, -30, -20), "[0 2 3]")
	expect(t, "none, if none comes back", primed(-150, -20), "[]")
}

func TestPrimingAnEarlierPassLeavesWhatThisOneShares(t *testing.T) {
	// The first two of five sessions share a block, which is then no system prompt.
	row := func(chat, id int) string {
		return fmt.Sprintf(`{"chat_id":%d,"timestamp":0,"input_length":100,"output_length":10,"block_size":100,"hash_ids":[%d]}`, chat, id)
	}
	sessions := slices.Collect(load(t, trace.Transform{}, row(1, 1), turn(6, 1, 100), row(2, 1), row(3, 3), `{"chat_id":7,"parent_chat_id":3,"timestamp":60,"input_length":150,"output_length":10}`,
		row(4, 4), row(5, 5)).Sessions())
	o := play(t, session.Player{Windows: metrics.Windows{Steady: 5 * time.Second}}, takes(300*ms), slices.Values([]replay.Arrival{
		{N: 4, At: -99 * time.Second, Session: sessions[2]}, // of the first pass, and done
		{N: 5, At: -98 * time.Second, Session: sessions[0]},
		{N: 6, At: time.Second, Session: sessions[1]},
	}))
	expect(t, "primed", len(o.priming), 2)
	expect(t, "expected hits", o.each(func(r metrics.Record) string { return fmt.Sprint(*r.ExpectedCachedTokens) }), "100 100")
}

func TestPrimingGoesOldestFirst(t *testing.T) {
	loaded := load(t, trace.Transform{}, turn(1, -1, 0), turn(2, 1, 20), turn(3, 2, 40))
	p := session.Player{Windows: metrics.Windows{Steady: 30 * time.Second}}
	o := play(t, p, takes(300*ms), srr.WarmArrivals(loaded, 2, 1))
	next := make(map[string]float64)
	for _, r := range slices.Backward(o.records) {
		next[r.SessionID] = r.DueUnix
	}
	if len(o.priming) < 50 {
		t.Fatalf("only %d sessions were primed", len(o.priming))
	}
	// All gaps are equal, so the older the last turn, the sooner the next.
	for _, a := range o.priming {
		for _, b := range o.priming {
			if next[b.SessionID] > 0 && *a.DispatchUnix < *b.DispatchUnix && next[a.SessionID] > next[b.SessionID] {
				t.Fatalf("%s was primed before the older %s", a.SessionID, b.SessionID)
			}
		}
	}
}

func TestPrimingKeepsAsManyWorkersBusyAsTheLoadWould(t *testing.T) {
	loaded := load(t, trace.Transform{}, turn(1, -1, 0), turn(2, 1, 20), turn(3, 2, 40))
	const rate, busy = 50, 3 * 0.3                                                      // a session has three turns of 100 ms and 20 ms a token
	for workers, want := range map[int]float64{0: 8, 3: 8, 12: 12, 1000: rate * busy} { // by Little's law
		p := session.Player{Windows: metrics.Windows{Steady: 30 * time.Second}, Workers: workers}
		priming := play(t, p, takes(300*ms), srr.WarmArrivals(loaded, rate, 1)).priming
		first := *priming[0].DispatchUnix
		got := len(slices.DeleteFunc(priming, func(r metrics.Record) bool { return *r.DispatchUnix > first }))
		if math.Abs(float64(got)/want-1) > 0.07 {
			t.Errorf("%d workers were primed by %d requests at a time, want %.0f", workers, got, want)
		}
	}
}

func TestASubagentUnderWayJoinsAndIsAwaited(t *testing.T) {
	source := slices.Collect(load(t, trace.Transform{}, weka("completed")).Sessions())[0]
	o := play(t, session.Player{Windows: metrics.Windows{Steady: 30 * time.Second}}, takes(6*time.Second),
		slices.Values([]replay.Arrival{{At: -3 * time.Second, Session: source}}))
	expect(t, "schedule", o.schedule(), "3@1 4@8")
	expect(t, "primed", len(o.priming), 2)
}

func TestTheTimelineCountsTheTurnsOfAServerAsFastAsTheRecordedOne(t *testing.T) {
	loaded := load(t, trace.Transform{}, weka("completed"))
	w := metrics.Windows{Warmup: time.Second, Steady: 2 * time.Second}
	planned := 0
	for arrival := range srr.WarmArrivals(loaded, 20, 1) {
		if arrival.At >= w.Warmup+w.Steady {
			break
		}
		planned += workload.Reveal(arrival.Session).TurnsDue(arrival.At, w.Warmup, w.Warmup+w.Steady)
	}
	turns := func(service time.Duration) int {
		var m mix
		m.add(play(t, session.Player{Windows: w}, takes(service), srr.WarmArrivals(loaded, 20, 1)), w.Steady)
		return int(m.requests)
	}
	if same, slower := turns(time.Second), turns(3*time.Second); same != planned || float64(slower) > 0.9*float64(planned) {
		t.Errorf("%d turns were planned; the recorded server got %d, and a slower one %d", planned, same, slower)
	}
}

// A mix is the load that some windows of equal length carried.
type mix struct{ seconds, requests, input, expected float64 }

func (m *mix) add(o outcome, length time.Duration) {
	m.seconds += length.Seconds()
	for _, r := range o.records {
		if r.Window == metrics.Steady {
			m.requests, m.input, m.expected = m.requests+1, m.input+float64(r.InputLength), m.expected+float64(*r.ExpectedCachedTokens)
		}
	}
}

func (m *mix) figures() [3]float64 {
	return [3]float64{m.requests / m.seconds, m.input / m.requests, m.expected / m.input}
}

func TestLongWarmStartCarriesTheLoadOfRealSessions(t *testing.T) {
	testenv.Long(t)
	loaded := open(t, trace.Transform{}, testenv.Shared(t, "traces/weka"))
	const rate = 0.004
	var send server = func(ctx context.Context, req *backend.Request) *client.Result {
		return takes(workload.NominalService(req.MaxTokens))(ctx, req)
	}
	var longRun, warm, cold mix
	settled := metrics.Windows{Warmup: workload.Reveal(loaded).LongestLife(), Steady: 24 * time.Hour}
	longRun.add(play(t, session.Player{Windows: settled, NoHashIDs: true}, send, srr.Arrivals(loaded, rate, 0)), settled.Steady)
	first := session.Player{Windows: metrics.Windows{Steady: 5 * time.Minute}, NoHashIDs: true}
	for seed := range int64(150) {
		warm.add(play(t, first, send, srr.WarmArrivals(loaded, rate, seed)), first.Windows.Steady)
		cold.add(play(t, first, send, srr.Arrivals(loaded, rate, seed)), first.Windows.Steady)
	}
	t.Logf("requests/s, mean input, expected hit ratio: long run %.4g, warm %.4g, cold %.4g", longRun.figures(), warm.figures(), cold.figures())
	for i, name := range []string{"request rate", "context size", "expected hit ratio"} {
		if ratio := warm.figures()[i] / longRun.figures()[i]; math.Abs(ratio-1) > 0.1 {
			t.Errorf("the %s of a warm start is %.2f times the long run's", name, ratio)
		}
	}
	// The same runs check the figure by which a cold start is warned of.
	offered, measured := workload.Reveal(loaded).OfferedLoad(0, first.Windows.Steady), cold.figures()[0]/longRun.figures()[0]
	if math.Abs(offered/measured-1) > 0.3 || offered > 0.2 {
		t.Errorf("a cold start carried %.3f of the load, and %.3f was predicted", measured, offered)
	}
}
