package sim

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
)

func TestStepsKeepAbsoluteDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := testConfig().Simulator
		config.Engine.Cost.Step = 10 * time.Millisecond
		r := newGroup(config.NewGroups(0, nil, time.Now())[0], 0, "").ranks[0]
		go r.run(t.Context())
		time.Sleep(time.Second)
		j := newJob(r, config.Engine.NewRequest("a", ids(10), 10), nil)
		j.add()
		wantToken := func(n int, at time.Duration) {
			t.Helper()
			if _, err := j.await(t.Context(), n-1); err != nil || time.Since(r.worker.Origin) != at {
				t.Errorf("token %d came at %v (%v), want at %v", n, time.Since(r.worker.Origin), err, at)
			}
		}
		wantToken(1, 1010*time.Millisecond)
		synctest.Wait()
		r.use(func(w *worker.Worker, _ time.Duration) { w.Origin = w.Origin.Add(-35 * time.Millisecond) }) // the host stalls
		wantToken(5, 1055*time.Millisecond)
		wantToken(10, 1100*time.Millisecond)
		if got := reportOf(r); got.Steps != 10 || got.LatenessP99 < 0.035 || got.LatenessP99 > 0.035*1.02 {
			t.Errorf("the report is %+v, want 10 steps and a lateness of 0.035", got)
		}
	})
}

func TestLatenessIsWithinTwoPercentOverAllRanks(t *testing.T) {
	prompt, late := &rank{lateness: newLateness()}, &rank{lateness: newLateness()}
	if got := reportOf(prompt, late); got != (Report{}) {
		t.Errorf("without steps the report is %+v", got)
	}
	for i := range 500 {
		prompt.lateness.Observe(float64(i+1) / 1000)
		late.lateness.Observe(float64(i+501) / 1000)
	}
	if got := reportOf(prompt, late).LatenessP99; got < 0.99 || got > 0.99*1.02 {
		t.Errorf("p99 is %v, want 0.99", got)
	}
}

func TestLegsMeetInEitherOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x, freed := newExchange(), make(chan time.Time, 1)
		free := func() bool { freed <- time.Now(); return true }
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
	r := newReply(worker.Shape{Length: 1000, CallFrom: 1000}, writer, new(wire.Request), request)
	if allocs := testing.AllocsPerRun(100, func() { _ = r.writeTokens(io.Discard, r.sent+1) }); allocs != 0 {
		t.Errorf("%v allocations an event", allocs)
	}
}
