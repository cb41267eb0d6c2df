package session

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/time/rate"

	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/prompt"
)

// errOver ends what is left of a run that has reached its normal end.
var errOver = errors.New("the run is over")

// A run is one call of Player.Run.
type run struct {
	Player
	backend backend.Backend
	server  backend.Info
	tag     string // starts every session id
	prompts *prompt.Run
	limiter *rate.Limiter // nil without a MaxRequestRate
	slots   *slots        // nil without a Concurrency

	clock               timebase
	steadyEnd, drainEnd time.Duration
	stop                context.CancelCauseFunc
	outbox              *outbox
	// sessions are the top-level ones, and background the tasks that last until stop.
	sessions, background *clock.Group

	arrived    atomic.Int64
	live       liveSessions
	tokenWatch tokenWatch
	errorRate  *errorRateWatch // nil without a MaxErrorRate
}

func newRun(p Player, c clock.Clock, b backend.Backend) *run {
	r := &run{
		Player: p, backend: b, clock: newTimebase(c),
		tag:       fmt.Sprintf("%012x", xxhash.Sum64String("ids "+p.Salt)>>16),
		steadyEnd: workload.Never, drainEnd: workload.Never,
		sessions: clock.NewGroup(c), background: clock.NewGroup(c),
	}
	if w := p.Windows; w.Steady > 0 {
		r.steadyEnd, r.drainEnd = w.Warmup+w.Steady, w.Warmup+w.Steady+w.Drain
	}
	if p.MaxRequestRate > 0 {
		// The burst makes up for timers, which step by a millisecond.
		r.limiter = rate.NewLimiter(rate.Limit(p.MaxRequestRate), int(min(1+p.MaxRequestRate/100, math.MaxInt32)))
	}
	if p.MaxErrorRate != nil {
		r.errorRate = newErrorRateWatch(*p.MaxErrorRate)
	}
	if p.Concurrency > 0 {
		r.slots = &slots{freed: c.NewSignal(), freeSince: make([]time.Duration, p.Concurrency)}
	}
	return r
}

func (r *run) play(ctx context.Context, arrivals *queue) error {
	ctx, r.stop = context.WithCancelCause(ctx)
	r.outbox = &outbox{posted: r.clock.NewSignal(), onError: r.stop}
	r.background.Go(func() { r.outbox.serve(ctx) })

	underWay, err := r.prepare(ctx, arrivals)
	if err == nil {
		r.load(ctx, underWay, arrivals)
	}
	r.stop(errOver)
	r.background.Wait()
	r.outbox.flush()

	if cause := context.Cause(ctx); !errors.Is(cause, errOver) {
		return cause
	}
	return errors.Join(err, r.outbox.err, arrivals.err)
}

// prepare does what comes before the clock starts, and returns the warm-start sessions.
func (r *run) prepare(ctx context.Context, arrivals *queue) (underWay []*session, err error) {
	replyIDs := !r.NoFeedReplies && arrivals.anyTurnContinues()
	r.server, err = r.backend.Open(ctx, backend.Options{Salt: r.Salt, SessionTag: r.tag, ReplyIDs: replyIDs, AtOnce: r.Concurrency})
	if err != nil {
		return nil, err
	}
	r.prompts = prompt.NewRun(prompt.Options{Salt: r.Salt, FeedReplies: !r.NoFeedReplies, Chat: r.server.Chat})
	underWay = r.takeWarmStartSessions(ctx, arrivals)
	r.outbox.flush() // the records of priming are timed from the old origin
	return underWay, ctx.Err()
}

// load runs from the start of the clock until the last request has its record.
func (r *run) load(ctx context.Context, underWay []*session, arrivals *queue) {
	start := r.clock.restart(r.StartAt)
	if r.OnStart != nil {
		r.outbox.post(func() error { return r.OnStart(start) })
	}
	r.background.Go(func() {
		if r.clock.sleepUntil(ctx, r.drainEnd) {
			r.stop(errOver)
		}
	})
	for _, s := range underWay {
		r.begin(ctx, s)
	}
	stopSampling := r.startSampling(ctx)
	defer stopSampling()
	if cutOff := r.admit(ctx, arrivals); cutOff {
		// The steady window keeps its full length, however early its last session ends.
		r.clock.sleepUntil(ctx, r.steadyEnd)
	}
	r.sessions.Wait()
}

// admit starts each arrival when it is due, and reports whether the end of the
// steady window, and not the end of the arrivals, stopped it.
func (r *run) admit(ctx context.Context, arrivals *queue) (cutOff bool) {
	for arrivals.ok {
		arrival := arrivals.pop()
		if r.slots != nil {
			freeSince, ok := r.slots.take(ctx)
			if !ok {
				return false
			}
			arrival.At = freeSince
		}
		if arrival.At >= r.steadyEnd {
			return true
		}
		if !r.clock.sleepUntil(ctx, arrival.At) {
			return false
		}
		r.arrived.Add(1)
		r.begin(ctx, r.newSessionTree(arrival))
	}
	return false
}

// begin plays a top-level session in a task of its own, and then frees its slot.
func (r *run) begin(ctx context.Context, s *session) {
	r.live.change(+1, r.intoSteady(s.arrival.At))
	r.sessions.Go(func() {
		s.play(ctx, s.arrival.At)
		if ctx.Err() != nil {
			return // a session that the end of the run cuts off stays live in the closing sample
		}
		r.live.change(-1, r.intoSteady(r.clock.elapsed()))
		if r.slots != nil {
			r.freeSlot(ctx, s)
		}
	})
}

// freeSlot frees the slot of a session that is done, once any pause after a failure is over.
func (r *run) freeSlot(ctx context.Context, s *session) {
	if now := r.clock.elapsed(); now >= s.pausedUntil {
		r.slots.free(now)
		return
	}
	r.background.Go(func() {
		if r.clock.sleepUntil(ctx, s.pausedUntil) {
			r.slots.free(s.pausedUntil)
		}
	})
}
