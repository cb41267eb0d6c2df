package sim

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
)

func TestStepsKeepAbsoluteDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := testConfig().Simulator.Engine
		config.Cost.Step = 10 * time.Millisecond
		w := newWorker(engine.New(config, nil))
		go w.run(t.Context())
		time.Sleep(time.Second)
		ticket := w.add(config.NewRequest("a", ids(10), 10))
		wantToken := func(n int, at time.Duration) {
			t.Helper()
			if _, err := ticket.await(t.Context(), n-1); err != nil || w.now() != at {
				t.Errorf("token %d came at %v (%v), want at %v", n, w.now(), err, at)
			}
		}
		wantToken(1, 1010*time.Millisecond)
		synctest.Wait()
		w.mu.Lock()
		w.origin = w.origin.Add(-35 * time.Millisecond) // the host stalls
		w.mu.Unlock()
		wantToken(5, 1055*time.Millisecond)
		wantToken(10, 1100*time.Millisecond)
		if got := w.stats.lateness.quantile(0.99); got != 0.035 {
			t.Errorf("the lateness is %v, want 0.035", got)
		}
	})
}

func TestWorkerTimesEachPhaseOfARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := testConfig().Simulator.Engine
		config.Cost.Step, config.MaxSeqs = time.Second, 1
		w := newWorker(engine.New(config, nil))
		w.add(config.NewRequest("cold", ids(600), 3)) // two steps of prefill, and two of decode
		w.add(config.NewRequest("warm", ids(600), 1))
		go w.run(t.Context())
		time.Sleep(time.Minute)
		w.mu.Lock()
		defer w.mu.Unlock()
		s := &w.stats
		got := [...]float64{s.queue.Sum, s.prefill.Sum, s.firstToken.Sum, s.interToken.Sum, s.latency.Sum, float64(s.promptTokens), float64(s.cachedTokens)}
		if want := [...]float64{0 + 4, 2 + 1, 2 + 5, 2, 4 + 5, 1200, 592}; got != want {
			t.Errorf("the sums of queue time, prefill time, TTFT, token gaps, latency, prompt and cached tokens are %v, want %v", got, want)
		}
	})
}

func TestPreemptionReachesTheStepLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := testConfig().Simulator.Engine
		config.Blocks = 4
		w, dir := newWorker(engine.New(config, nil)), t.TempDir()
		steps, err := openLog[schema.Step](dir, "steps", nil, func(err error) { t.Error(err) })
		if err != nil {
			t.Fatal(err)
		}
		w.log = &workerLog{steps: steps}
		w.add(config.NewRequest("old", ids(32), 2))
		w.add(config.NewRequest("young", ids(40)[8:], 2))
		go w.run(t.Context())
		time.Sleep(time.Second)
		synctest.Wait()
		steps.close()
		rows := readLog[schema.Step](t, dir, "steps")
		preempting, resuming := rows[1], rows[2]
		if preempting.Preempted != 1 || preempting.PreemptedIDs[0] != "young" || preempting.Waiting != 1 || preempting.RunningTotal != 1 {
			t.Errorf("the second step is %+v, want the young request preempted", preempting)
		}
		if want := (schema.Scheduled{ID: "young", Tokens: 17, Phase: "prefill", Resumed: true}); resuming.Resumed != 1 || resuming.Requests[0] != want {
			t.Errorf("the third step is %+v, want %+v", resuming, want)
		}
	})
}

func TestQuantileIsWithinTwoPercent(t *testing.T) {
	all, half := newLateness(), newLateness()
	for i := range 500 {
		all.observe(float64(i+1) / 1000)
		half.observe(float64(i+501) / 1000)
	}
	all.merge(&half)
	if got := all.quantile(0.9); got < 0.9 || got > 0.9*1.02 {
		t.Errorf("p90 is %v, want 0.9", got)
	}
}

func TestLegsMeetInEitherOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x, freed := newExchange(), make(chan time.Time, 1)
		free := func() { freed <- time.Now() }
		mooncake, nixl := handoff{transferID: "x"}, handoff{requestID: "x"}
		claim := func(ctx context.Context, h handoff, want error) {
			t.Helper()
			if _, err := x.claim(ctx, h); !errors.Is(err, want) {
				t.Errorf("claiming %+v: %v, want %v", h, err, want)
			}
			synctest.Wait()
		}
		time.AfterFunc(time.Minute, func() { x.offer(mooncake, free) })
		claim(t.Context(), mooncake, nil)
		claim(t.Context(), mooncake, errNoBlocks)
		gone, leave := context.WithCancel(t.Context())
		leave()
		claim(gone, mooncake, context.Canceled)

		x.offer(nixl, free)
		claim(t.Context(), nixl, nil)
		offered := time.Now()
		claim(t.Context(), nixl, errNoBlocks)
		x.offer(nixl, free)
		if held := (<-freed).Sub(offered); held != leaseTime {
			t.Errorf("unclaimed blocks were held for %v, want %v", held, leaseTime)
		}
		if synctest.Wait(); len(x.meetings) != 0 {
			t.Errorf("%d meetings are left", len(x.meetings))
		}
	})
}

func TestATokenEventAllocatesNothing(t *testing.T) {
	request := testConfig().Simulator.Engine.NewRequest("a", ids(10), 1000)
	writer := openai.Completions{}.NewReplyWriter(wire.ReplyOptions{Request: &wire.Request{Stream: true, ReturnTokenIDs: true}, PromptIDs: ids(10)})
	r := newReply(shape{length: 1000, callFrom: 1000}, writer, new(wire.Request), request)
	if allocs := testing.AllocsPerRun(100, func() { _ = r.writeTokens(io.Discard, r.sent+1) }); allocs != 0 {
		t.Errorf("%v allocations an event", allocs)
	}
}
