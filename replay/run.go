package replay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/time/rate"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/pulse"
	"github.com/turnload/turnload/internal/load/prompt"
	"github.com/turnload/turnload/metrics"
)

// never is later than any time of a run.
const never = time.Duration(math.MaxInt64)

// errOver ends what is left of a run that has reached its end as planned.
var errOver = errors.New("the run is over")

// A sendFunc sends one request. It is all that a run knows of the network.
type sendFunc func(context.Context, *client.Request) *client.Result

// A run is one call of Player.Run.
type run struct {
	Player
	endpoints []string
	send      sendFunc
	emit      func(metrics.Record) error
	tag       string // starts every session id
	prompts   *prompt.Run
	renderer  prompt.Renderer
	limiter   *rate.Limiter
	pulse     *pulse.Pulse

	clock               clock
	steadyEnd, drainEnd time.Duration
	stop                context.CancelCauseFunc
	outbox              *outbox
	sessions            sync.WaitGroup

	arrived, live, inFlight, failures atomic.Int64
	gotToken                          atomic.Bool
}

func newRun(p Player, endpoints []string, send sendFunc, emit func(metrics.Record) error) *run {
	r := &run{
		Player: p, endpoints: endpoints, send: send, emit: emit,
		tag:       fmt.Sprintf("%012x", xxhash.Sum64String("ids "+p.Salt)>>16),
		steadyEnd: never, drainEnd: never,
	}
	if w := p.Windows; w.Steady > 0 {
		r.steadyEnd, r.drainEnd = w.Warmup+w.Steady, w.Warmup+w.Steady+w.Drain
	}
	if p.MaxRequestRate > 0 {
		// The burst makes up for timers, which step by a millisecond.
		r.limiter = rate.NewLimiter(rate.Limit(p.MaxRequestRate), int(min(1+p.MaxRequestRate/100, math.MaxInt32)))
	}
	return r
}

func (r *run) chat() bool { return (*client.Config)(&r.Target).Chat() }

func (r *run) play(ctx context.Context, arrivals *queue) error {
	ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	r.clock = newClock()
	r.outbox = newOutbox(r.stop)

	var joiners []*session
	err := r.preparePrompts(ctx)
	if err == nil {
		joiners = r.join(ctx, arrivals)
		r.prime(ctx, joiners)
		err = r.startClock(ctx)
	}
	if err == nil {
		r.load(ctx, joiners, arrivals)
	}
	r.stop(errOver)
	callbackErr := r.outbox.close()

	if cause := context.Cause(ctx); !errors.Is(cause, errOver) {
		return cause
	}
	return errors.Join(err, callbackErr, arrivals.err)
}

func (r *run) startClock(ctx context.Context) error {
	r.outbox.flush()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	start := r.clock.restart(r.StartAt)
	if r.OnStart != nil {
		r.outbox.post(func() error { return r.OnStart(start) })
	}
	return nil
}

// load runs from the start of the clock until the last request has its record.
func (r *run) load(ctx context.Context, joiners []*session, arrivals *queue) {
	if r.drainEnd != never {
		defer time.AfterFunc(r.drainEnd-r.clock.now(), func() { r.stop(errOver) }).Stop()
	}
	for _, joiner := range joiners {
		r.begin(ctx, joiner, nil)
	}
	defer r.startSampling(ctx)()
	if cutOff := r.admit(ctx, arrivals); cutOff {
		// The window is as long as it is, however early its last session ends.
		r.clock.sleepUntil(ctx, r.steadyEnd)
	}
	r.sessions.Wait()
}

// admit starts each arrival when it is due, and reports whether the end of the
// steady window, and not the end of the arrivals, stopped it.
func (r *run) admit(ctx context.Context, arrivals *queue) (cutOff bool) {
	var places chan time.Duration // when each free place became free
	if r.Concurrency > 0 {
		places = make(chan time.Duration, r.Concurrency)
		for range r.Concurrency {
			places <- 0
		}
	}
	for arrivals.ok {
		arrival := arrivals.pop()
		if places != nil {
			select {
			case arrival.At = <-places:
			case <-ctx.Done():
			}
		}
		if arrival.At >= r.steadyEnd {
			return true
		}
		if !r.clock.sleepUntil(ctx, arrival.At) {
			break
		}
		r.arrived.Add(1)
		r.begin(ctx, r.newFamily(arrival), places)
	}
	return false
}

// begin plays a top-level session in the background, and then frees its place.
func (r *run) begin(ctx context.Context, s *session, places chan<- time.Duration) {
	r.live.Add(1)
	r.sessions.Go(func() {
		// A session that the end of the run cuts off stays live in the closing sample.
		if s.play(ctx, s.arrival.At); ctx.Err() == nil {
			r.live.Add(-1)
			if places != nil {
				places <- r.clock.now()
			}
		}
	})
}
