package session_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/metrics"
	"github.com/turnload/turnload/replay"
	"github.com/turnload/turnload/srr"
	"github.com/turnload/turnload/trace"
)

// busyFor is a server that refuses the first so many attempts at each turn, at once and with a Retry-After unless that is 0.
func busyFor(attempts int, retryAfter time.Duration, otherwise server) server {
	return func(ctx context.Context, req *backend.Request) *client.Result {
		if id, _ := wire.ParseRequestID(req.RequestID); id.Retries >= attempts {
			return otherwise(ctx, req)
		}
		refusal := fails(ctx, req)
		refusal.HTTPStatus, refusal.Retry.After = http.StatusServiceUnavailable, retryAfter
		return refusal
	}
}

// attempts spells each record's number, whether another followed, its status and its window.
func (o outcome) attempts() string {
	return o.each(func(r metrics.Record) string {
		return fmt.Sprint(r.Attempt, map[bool]string{true: "+"}[r.Retried], ":", r.Status, ":", r.Window)
	})
}

func TestTheBackoffDoublesUpToEightSecondsLessAQuarterAtMost(t *testing.T) {
	p := session.Player{Retries: 6, Windows: metrics.Windows{Steady: time.Minute, Drain: time.Minute}}
	o := play(t, p, busyFor(6, 0, takes(ms)), srr.Arrivals(load(t, trace.Transform{}, mooncake(0)), 5, 1))
	waits, failedAt := make([][]float64, 6), map[string]float64{}
	for _, r := range o.records {
		if r.IsRetry() {
			waits[r.Attempt-2] = append(waits[r.Attempt-2], *r.DispatchUnix-failedAt[r.SessionID])
		}
		failedAt[r.SessionID] = *r.FinishUnix
	}
	for i, longest := range []float64{0.5, 1, 2, 4, 8, 8} {
		s := metrics.Describe(waits[i])
		if s.Count < 200 || slices.Min(waits[i]) < 0.75*longest-1e-6 || *s.Max > longest+1e-6 || math.Abs(*s.Mean/longest-0.875) > 0.02 || *s.P90 < 0.95*longest {
			t.Errorf("retry %d: %d waits from %v to %v s, with a mean of %v", i+1, s.Count, slices.Min(waits[i]), *s.Max, *s.Mean)
		}
	}
	expect(t, "error", o.err, nil)
}

func TestJitterFollowsTheSeedAndNotTheSalt(t *testing.T) {
	schedule := func(seed int64) string {
		p := session.Player{Retries: 3, Seed: seed}
		return play(t, p, busyFor(3, 0, takes(ms)), replay.Recorded(load(t, trace.Transform{}, turn(1, -1, 0)))).schedule()
	}
	first := schedule(1)
	expect(t, "the same seed", schedule(1), first)
	expect(t, "another seed gives the same", schedule(2) == first, false)
}

func TestRetrySchedules(t *testing.T) {
	const main = `"session_id":"main"`
	two := []string{turn(1, -1, 0), turn(2, 1, 1, think(1))}
	for name, c := range map[string]struct {
		rows               []string
		player             session.Player
		server             server
		schedule, attempts string
	}{
		"the next turn waits for the last attempt": {
			two, session.Player{Retries: 2}, busyFor(1, 2*time.Second, takes(300*ms)),
			"1@0 1@2 2@3.3 2@5.3", "1+:error:steady 2:ok:steady 1+:error:steady 2:ok:steady",
		},
		"a turn that runs out of attempts does not end its session": {
			two, session.Player{Retries: 1}, busyFor(9, 2*time.Second, nil),
			"1@0 1@2 2@3 2@5", "1+:error:steady 2:error:steady 1+:error:steady 2:error:steady",
		},
		"a turn that is saved has no pause after it": {
			[]string{turn(1, -1, 0), turn(2, 1, 1, think(0))}, session.Player{Retries: 1}, busyFor(1, 10*ms, takes(30*ms)),
			"1@0 1@0.01 2@0.04 2@0.05", "1+:error:steady 2:ok:steady 1+:error:steady 2:ok:steady",
		},
		"what agents do not retry": {two, session.Player{Retries: 2}, fails, "1@0 2@1", "1:error:steady 1:error:steady"},
		"a turn stays in the window of its first attempt": {
			two, session.Player{Retries: 1, Windows: metrics.Windows{Warmup: time.Second, Steady: 3 * time.Second, Drain: time.Minute}}, busyFor(1, 2*time.Second, takes(300*ms)),
			"1@0 1@2 2@3.3 2@5.3", "1+:error:warmup 2:ok:warmup 1+:error:steady 2:ok:steady",
		},
		"the run ends as the retry is due": {
			two, session.Player{Retries: 1, Windows: metrics.Windows{Steady: 2 * time.Second}}, busyFor(1, 2*time.Second, takes(300*ms)),
			"1@0", "1:error:steady",
		},
		"or during it": {
			two, session.Player{Retries: 1, Windows: metrics.Windows{Steady: 2100 * ms}}, busyFor(1, 2*time.Second, takes(300*ms)),
			"1@0 1@2", "1+:error:steady 2:cancelled:steady",
		},
		"retries keep to the cap on the rate": {
			two[:1], session.Player{Retries: 2, MaxRequestRate: 1}, busyFor(2, ms, takes(300*ms)),
			"1@0 1@1 1@2", "1+:error:steady 2+:error:steady 3:ok:steady",
		},
		"a subagent starts once": {
			[]string{turn(1, -1, 0, took(1), main), turn(2, -1, 0.5, subagent("a"))}, session.Player{Retries: 1}, busyFor(1, 2*time.Second, takes(300*ms)),
			"1@0 2@0.5 1@2 2@2.5", "1+:error:steady 1+:error:steady 2:ok:steady 2:ok:steady",
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := play(t, c.player, c.server, replay.Recorded(load(t, trace.Transform{}, c.rows...)))
			expect(t, "schedule", o.schedule(), c.schedule)
			expect(t, "attempts", o.attempts(), c.attempts)
		})
	}
}

func TestASignalDuringTheBackoffLeavesAFailedTurn(t *testing.T) {
	arrivals := replay.Recorded(load(t, trace.Transform{}, turn(1, -1, 0)))
	var o outcome
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		o.err = run(ctx, session.Player{Retries: 2}, busyFor(1, time.Minute, nil), arrivals, func(r metrics.Record) error { o.records = append(o.records, r); return nil })
	})
	expect(t, "attempts", o.attempts(), "1:error:steady")
	expect(t, "error", o.err, context.DeadlineExceeded)
}

func TestErrorsCountAttemptsAndTheRestCountsTurns(t *testing.T) {
	// Each turn is refused twice, a second apart, and then takes 3 s. The first task has 4 s of tools.
	rows := []string{turn(1, -1, 0, took(1), asks), turn(2, 1, 5, took(1)), turn(3, 2, 66, took(1), asks)}
	o := play(t, session.Player{Retries: 2}, busyFor(2, time.Second, takes(3*time.Second)), replay.Recorded(load(t, trace.Transform{}, rows...)))
	expect(t, "time/model time/slowdown", o.tasks(), "14/10/2.33, 5/5/5")
	for limit, want := range map[float64]float64{3: 1, 2.9: 0} {
		s := metrics.Summarize(slices.Values(o.records), metrics.Steady, 30*time.Second, metrics.SLO{TTFTS: limit})
		expect(t, "requests, errors, retries, turns, recovered and failed", fmt.Sprint(s.RequestCount, s.ErrorCount, s.RetryCount, s.Turns(), s.RecoveredCount, s.FailedTurns()), "9 6 6 3 3 0")
		expect(t, "TTFT, first answer, latency and lag", fmt.Sprint(*s.TTFT.Mean, *s.FirstAnswer.Mean, *s.Latency.Mean, *s.DispatchLag.Max), "3 3 5 0")
		expect(t, "attainment of turns, of the class and of tasks, and goodput",
			[4]float64{*s.SLOAttainment, *s.ByClass[metrics.ClassMain].SLOAttainment, *s.Tasks.SLOAttainment, *s.GoodputTokensPerS}, [4]float64{want, want, want, want})
	}
}

func TestARunGivesUpOnTurnsAndStopsForTheErrorRateOfAttempts(t *testing.T) {
	arrivals := srr.Arrivals(load(t, trace.Transform{}, mooncake(0)), 100, 1)
	p := session.Player{Retries: 1, Windows: metrics.Windows{Steady: 5 * time.Second, Drain: 5 * time.Second}}
	expect(t, "hundreds of refusals before the first token", play(t, p, busyFor(1, 3*time.Second, takes(ms)), arrivals).err, nil)
	expect(t, "gave up when retries fail too", errors.Is(play(t, p, busyFor(2, 0, nil), arrivals).err, session.ErrGaveUp), true)
	p.MaxErrorRate = new(0.25)
	expect(t, "too many errors", errors.Is(play(t, p, busyFor(1, ms, takes(ms)), arrivals).err, session.ErrErrorRate), true)
}

func TestPrimingIsNotSentAgain(t *testing.T) {
	p := session.Player{Retries: 2, Windows: metrics.Windows{Steady: time.Minute}}
	loaded := load(t, trace.Transform{}, turn(1, -1, 0), turn(2, 1, 10, think(10)))
	arrival := slices.Collect(replay.Recorded(loaded))[0]
	arrival.At = -5 * time.Second
	o := play(t, p, busyFor(1, 0, takes(ms)), slices.Values([]replay.Arrival{arrival}))
	expect(t, "requests of priming", len(o.priming), 1)
	expect(t, "attempts", o.attempts(), "1+:error:steady 2:ok:steady")
}

func TestABrokenStreamIsSentAgainUnchangedAndOnlyTheWholeReplyIsFed(t *testing.T) {
	for _, api := range []string{"completions", "chat"} {
		server := (&testenv.Perfect{Before: func(w http.ResponseWriter, r *http.Request, _ *testenv.Seen) bool {
			id := r.Header.Get("X-Request-Id")
			if wire.IsSizing(id) || strings.HasSuffix(id, ".2") {
				return false
			}
			w.Header().Set("Retry-After-Ms", "1")
			fmt.Fprint(w, `data: {"choices":[{"text":"lost","delta":{"content":"lost"},"token_ids":[7]}]}`+"\n\n")
			return true
		}}).Start(t)
		p := replay.Player{Retries: 1, Concurrency: 1, Target: replay.Target{API: api, Endpoints: []string{server.URL}}}
		var o outcome
		o.err = p.Run(t.Context(), replay.Recorded(load(t, trace.Transform{}, turn(1, -1, 0), turn(2, 1, 0, think(0)))), func(r metrics.Record) error {
			o.records = append(o.records, r)
			return nil
		})
		expect(t, "error", o.err, nil)
		expect(t, "attempts", o.attempts(), "1+:error:steady 2:ok:steady 1+:error:steady 2:ok:steady")
		expect(t, "ids", o.each(func(r metrics.Record) string { return strings.TrimPrefix(r.RequestID, r.SessionID) }), ":1:1:0 :1:1:0.2 :2:2:1 :2:2:1.2")
		sent := server.Requests()
		sent = sent[len(sent)-4:]
		expect(t, "the retry's body", string(sent[3].Body), string(sent[2].Body))
		fed := slices.Contains(sent[3].Prompt, sent[1].Reply[9]) && !slices.Contains(sent[3].Prompt, sent[0].Reply[9])
		expect(t, "the second reply is fed, and not the first", fed, true)
	}
}
