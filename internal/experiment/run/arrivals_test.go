package run

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/ingest/synth"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// A steadyServer takes as long for each request, in virtual time.
type steadyServer struct {
	clock   clock.Clock
	service time.Duration
}

func (steadyServer) Open(context.Context, backend.Options) (backend.Info, error) {
	return backend.Info{Endpoints: []string{"server"}}, nil
}

func (s steadyServer) Do(ctx context.Context, req *backend.Request) *client.Result {
	r := &client.Result{Status: metrics.StatusCancelled, Dispatch: s.clock.Now(), Usage: wire.NoUsage()}
	req.OnDispatch(r.Dispatch)
	if s.clock.SleepUntil(ctx, r.Dispatch.Add(s.service)) {
		r.Status = metrics.StatusOK
	}
	r.Finish = s.clock.Now()
	return r
}

// played holds the records of a spec, with DueUnix counted from the start.
type played struct {
	records, priming []metrics.Record
	samples          []metrics.Sample
}

func play(t interface{ Fatal(...any) }, spec Spec, service time.Duration) (p played) {
	v, player := clock.NewVirtual(time.Unix(0, 0)), spec.player()
	var start time.Time
	player.OnStart = func(at time.Time) error { start = at; return nil }
	player.OnPrime = func(r metrics.Record) error { p.priming = append(p.priming, r); return nil }
	player.OnSample = func(s metrics.Sample) error { p.samples = append(p.samples, s); return nil }
	player.OnRecord = func(r metrics.Record) error {
		r.DueUnix -= float64(start.UnixMicro()) / 1e6
		p.records = append(p.records, r)
		return nil
	}
	var runErr error
	if err := v.Run(func() { runErr = player.Run(context.Background(), v, steadyServer{v, service}, spec.arrivals) }); err != nil || runErr != nil {
		t.Fatal(err, runErr)
	}
	return p
}

func spell(records []metrics.Record) string {
	var words []string
	for _, r := range records {
		words = append(words, fmt.Sprintf("%s@%.3g/%d", r.ChatID, r.DueUnix, *r.ExpectedCachedTokens))
	}
	return strings.Join(words, " ")
}

func open(t *testing.T, rows ...string) *workload.Trace {
	loaded, err := formats.Open(t.Context(), testenv.Lines(t, rows...), formats.Options{BlockSize: 10})
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func row(id, parent int, at float64, ids ...int) string {
	return fmt.Sprintf(`{"chat_id":%d,"parent_chat_id":%d,"timestamp":%v,"input_length":%d,"output_length":1,"hash_ids":%s}`,
		id, parent, at, 10*len(ids), strings.ReplaceAll(fmt.Sprint(ids), " ", ","))
}

func TestASpanOfATraceJoinsTheSessionsUnderWay(t *testing.T) {
	whole := open(t,
		row(1, -1, 0, 1), row(2, 1, 50, 1, 2), row(3, 2, 130, 1, 2, 3), row(4, 3, 150, 1, 2, 3, 4), row(5, 4, 200, 1, 2, 3, 4, 5),
		row(6, -1, 10, 6), row(7, -1, 100, 7), row(8, -1, 200, 8))
	part := whole.Between(100*time.Second, 200*time.Second)
	for _, c := range []struct {
		x    workload.Transform
		want string
	}{
		{workload.Transform{}, "7@0/0 3@30/20 4@50/30"},
		{workload.Transform{Speed: 10}, "7@0/0 3@3/20 4@5/30"},
		{workload.Transform{ThinkScale: new(0.0)}, "3@0/20 7@0/0 4@1/30"},
	} {
		spec := specOf(nil, "")
		spec.Workload, _ = c.x.Apply(part) // the transforms are valid
		p := play(t, spec, time.Second)
		if got := spell(p.records); got != c.want || len(p.priming) != 1 || p.priming[0].ChatID != "2" {
			t.Errorf("with %+v: %s after priming %s, want %s", c.x, got, spell(p.priming), c.want)
		}
		if requests, planned := spec.Workload.Totals().Requests, spec.priming(0); requests != 3 || planned.tokens != 20 {
			t.Errorf("the preview has %d requests and %+v", requests, planned)
		}
	}
	if got := spell(play(t, specOf(whole.StartingBetween(0, 11*time.Second), ""), time.Second).records); strings.Count(got, "@") != 6 {
		t.Errorf("the sessions that start in 11 s sent %s", got)
	}
}

func TestAnySpanSendsTheRequestsRecordedInItOnce(t *testing.T) {
	made, err := synth.Agents(synth.Options{Sessions: 6, Profile: "claude-code", MaxTurns: 12})
	if err != nil {
		t.Fatal(err)
	}
	whole := made
	var starts []time.Duration
	for turn := range whole.AllTurns() {
		starts = append(starts, turn.Start)
	}
	rapid.Check(t, func(draws *rapid.T) {
		from := rapid.SampledFrom(starts).Draw(draws, "from")
		to := from + time.Duration(rapid.IntRange(1, 300).Draw(draws, "seconds"))*time.Second
		copies := rapid.IntRange(1, 3).Draw(draws, "copies")
		var want, got []string
		for turn := range whole.AllTurns() {
			if from <= turn.Start && turn.Start < to {
				want = append(want, slices.Repeat([]string{turn.ChatID}, copies)...)
			}
		}
		spec := specOf(testenv.Must(whole.Between(from, to).Copies(copies)), "no-hash-ids=true")
		spec.Dispatch = rapid.SampledFrom([]session.Dispatch{session.DispatchThink, session.DispatchTimestamp}).Draw(draws, "dispatch")
		for _, r := range play(draws, spec, time.Millisecond).records {
			got = append(got, string(r.ChatID))
			if spec.Dispatch == session.DispatchTimestamp && math.Abs(r.DueUnix-r.TraceTimestampS) > 0.01 {
				draws.Fatalf("%s was due at %v, and recorded at %v", r.ChatID, r.DueUnix, r.TraceTimestampS)
			}
		}
		slices.Sort(want)
		slices.Sort(got)
		if !slices.Equal(got, want) {
			draws.Fatalf("sent %v, want %v", got, want)
		}
	})
}

func TestCopiesAreShiftedAndShareOnlyTheSystemPrompt(t *testing.T) {
	// Block 1 is in all five sessions, and block 2 in two.
	one := open(t, row(1, -1, 0, 1, 2), row(2, -1, 100, 1, 2, 3), row(3, -1, 200, 1, 4), row(4, -1, 300, 1, 5), row(5, -1, 400, 1, 6))
	records := play(t, specOf(testenv.Must(one.Copies(2)), ""), time.Second).records
	if got, want := spell(records[:6]), "1@0/0 1@10/10 2@100/20 2@110/20 3@200/10 3@210/10"; got != want || len(records) != 10 {
		t.Errorf("got %s and %d in all, want %s", got, len(records), want)
	}
	if first, second := string(records[0].TraceHashIDs), string(records[1].TraceHashIDs); first != "[1,2]" || second == first || !strings.HasPrefix(second, "[1,") {
		t.Errorf("the hash ids of two copies are %s and %s", first, second)
	}
}

func TestAWarmStartGivesLongSessionsTheirShareOfTheSlots(t *testing.T) {
	spec := specOf(open(t, row(1, -1, 0, 1), row(2, 1, 90, 1, 2), row(3, -1, 0, 3), row(4, 3, 10, 3, 4)), "warm-start=true concurrency=100 duration=100s")
	slots := make(map[metrics.ID]int)
	for _, r := range play(t, spec, time.Millisecond).priming {
		slots[r.ChatID]++
		if *r.ExpectedCachedTokens != 0 {
			t.Fatalf("%s shares %d tokens with another copy", r.SessionID, *r.ExpectedCachedTokens)
		}
	}
	if slots["1"] != 90 || slots["3"] != 10 {
		t.Errorf("sessions of 90 and 10 s hold %v of 100 slots", slots)
	}
}

func TestAWarmStartFillsEachSlotPartOfTheWayThrough(t *testing.T) {
	spec := specOf(open(t, row(1, -1, 0, 1), row(2, 1, 50, 1, 2), row(3, 2, 100, 1, 2, 3)), "warm-start=true concurrency=400 duration=25s")
	p := play(t, spec, time.Millisecond)
	// A quarter of the sessions reach turn 2 in the window, and a quarter turn 3, whose slots start anew.
	sent := make(map[int]int)
	for _, r := range p.records {
		sent[r.TurnID]++
		if *r.ExpectedCachedTokens != 10*(r.TurnID-1) {
			t.Fatalf("turn %d expects %d cached tokens", r.TurnID, *r.ExpectedCachedTokens)
		}
	}
	if sent[1] != sent[3] || min(sent[2], sent[3]) < 70 || max(sent[2], sent[3]) > 130 || len(p.priming) != 400 {
		t.Errorf("sent %v by turn, after priming %d", sent, len(p.priming))
	}
	for _, sample := range p.samples {
		if sample.LiveSessions != 400 {
			t.Fatalf("%d sessions are live", sample.LiveSessions)
		}
	}
}

func TestStagesBringTheirOwnRates(t *testing.T) {
	spec := specOf(twoTurns(t), "rate=30 warm-start=true stage=10:50s stage=0:50s stage=80:50s warmup=50s duration=150s")
	// By 50 s, from the 100 s of a warm start's past.
	var counts [6]float64
	for arrival := range spec.arrivals {
		if arrival.At >= 200*time.Second {
			break
		}
		counts[(arrival.At+100*time.Second)/(50*time.Second)]++
	}
	for i, want := range []float64{500, 500, 500, 500, 0, 4000} {
		if math.Abs(counts[i]-want) > 3*math.Sqrt(want) {
			t.Errorf("arrivals: %v; want %v at index %d", counts, want, i)
		}
	}
	if m := spec.manifest(new(Connection)); m.ExpectedLiveAtStart != 1000 || m.ExpectedLiveAtEnd != 4000 {
		t.Errorf("%v and %v sessions are expected to be live", m.ExpectedLiveAtStart, m.ExpectedLiveAtEnd)
	}
}

func TestASpanKeepsTheRecordedTimesOfSubagents(t *testing.T) {
	// Each request takes 1 s. They start at 0 and 6 s, and those of the subagent at 1.5 and 4 s.
	request := func(at, think float64) string {
		return fmt.Sprintf(`{"t":%v,"type":"n","in":10,"out":5,"hash_ids":[1],"api_time":1,"think_time":%v}`, at, think)
	}
	whole := open(t, fmt.Sprintf(
		`{"id":"w","block_size":10,"hash_id_scope":"local","requests":[%s,{"type":"subagent","agent_id":"a","status":"completed","t":5,"duration_ms":3500,"requests":[%s,%s]},%s]}`,
		request(0, 0), request(0, 0), request(2.5, 1.5), request(6, 5)))
	for from, want := range map[time.Duration]string{1000: "[0.5 3 5]", 2000: "[2 4]", 4500: "[1.5]"} {
		var due []float64
		for _, r := range play(t, specOf(whole.Between(from*time.Millisecond, time.Hour), ""), time.Second).records {
			due = append(due, r.DueUnix)
		}
		if fmt.Sprint(due) != want {
			t.Errorf("from %d ms on, requests are due at %v, want %s", from, due, want)
		}
	}
}

func TestATurnStillWaitsForASubagentWhoseLastRequestLeftBeforeTheSpan(t *testing.T) {
	request := func(at, took float64) string {
		return fmt.Sprintf(`{"t":%v,"type":"n","in":10,"out":5,"hash_ids":[1],"api_time":%v}`, at, took)
	}
	subagent := func(id string, end float64, request string) string {
		return fmt.Sprintf(`{"type":"subagent","agent_id":%q,"status":"completed","t":%v,"duration_ms":%v,"requests":[%s]}`, id, end, 1000*(end-1), request)
	}
	// The slow subagent's one request runs from 1 to 9 s, and the parent goes on at 10 s.
	slow := subagent("slow", 9, request(0, 8))
	for _, beside := range []string{subagent("quick", 5, request(3, 1)), request(4, 1)} {
		whole := open(t, fmt.Sprintf(`{"id":"w","block_size":10,"hash_id_scope":"local","requests":[%s,%s,%s,%s]}`, request(0, 1), beside, slow, request(10, 1)))
		var due []float64
		for _, r := range play(t, specOf(whole.Between(2*time.Second, time.Hour), ""), time.Second).records {
			due = append(due, r.DueUnix)
		}
		if fmt.Sprint(due) != "[2 8]" {
			t.Errorf("beside %s, requests are due at %v, want 2 and 8 s", beside, due)
		}
	}
}

func TestAServerFindsOnlyTheSystemPromptOfOneCopyInAnother(t *testing.T) {
	one := open(t, row(1, -1, 0, 1, 2), row(2, -1, 1, 1, 2, 3), row(3, -1, 2, 1, 4), row(4, -1, 3, 1, 5), row(5, -1, 4, 1, 6))
	spec := specOf(testenv.Must(one.Copies(3)), "")
	cached := 0
	player := session.Player{Concurrency: 1, Salt: "s", OnRecord: func(r metrics.Record) error { cached += *r.CachedTokens; return nil }}
	server := (&testenv.Perfect{Block: 10}).Start(t)
	// All but the first request find block 1, and one of each copy block 2.
	if err := player.RunHTTP(t.Context(), client.Config{Endpoints: []string{server.URL}}, spec.arrivals); err != nil || cached != 14*10+3*10 {
		t.Errorf("%d tokens were cached: %v", cached, err)
	}
}
