package session

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/metrics"
)

// startSampling takes a sample at every whole SampleInterval of the run. The function
// that it returns stops that, and takes the closing one.
func (r *run) startSampling(ctx context.Context) (stop func()) {
	if r.OnSample == nil {
		return func() {}
	}
	interval := cmp.Or(r.SampleInterval, time.Second)
	ctx, cancel := context.WithCancel(ctx)
	sampler := clock.NewGroup(r.clock)
	sampler.Go(func() {
		if r.clock.sleepUntil(ctx, 0) && r.pulse != nil {
			r.pulse.Read() // priming and waiting are no part of the run
		}
		for due := time.Duration(0); r.clock.sleepUntil(ctx, due); due = r.clock.elapsed().Truncate(interval) + interval {
			r.sample()
		}
	})
	return func() {
		cancel()
		sampler.Wait()
		r.sample()
	}
}

func (r *run) sample() {
	now := r.clock.elapsed()
	sample := metrics.Sample{
		Unix:            r.clock.unix(now),
		Window:          r.Windows.At(now),
		SessionsArrived: int(r.arrived.Load()),
		InFlight:        r.tokenWatch.requestsInFlight(),
	}
	sample.LiveSessions, sample.SteadySessionS = r.live.at(r.intoSteady(now))
	if r.pulse != nil {
		reading := r.pulse.Read()
		sample.CPU, sample.SchedulingDelayS = reading.CPU, reading.Worst
		sample.Beats, sample.LateBeatsS = reading.Beats, reading.Late
	}
	r.outbox.post(func() error { return r.OnSample(sample) })
}

// intoSteady returns how many seconds of the steady window have passed at a time.
func (r *run) intoSteady(at time.Duration) float64 {
	return max(0, min(at, r.steadyEnd)-r.Windows.Warmup).Seconds()
}

// liveSessions counts the top-level sessions that are under way. It also adds
// up their lives, since a short run has too few samples to give their mean.
type liveSessions struct {
	mutex sync.Mutex
	count int
	// seconds is the sum of all ends less that of all starts.
	seconds float64
}

func (l *liveSessions) change(by int, second float64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.count += by
	l.seconds -= float64(by) * second
}

func (l *liveSessions) at(second float64) (count int, lived float64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.count, max(0, l.seconds+float64(l.count)*second)
}
