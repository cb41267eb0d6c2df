package session

import (
	"cmp"
	"context"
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
		LiveSessions:    int(r.live.Load()),
		InFlight:        r.tokens.requestsInFlight(),
	}
	if r.pulse != nil {
		reading := r.pulse.Read()
		sample.CPU, sample.SchedulingDelayS = reading.CPU, reading.Worst
		sample.Beats, sample.LateBeatsS = reading.Beats, reading.Late
	}
	r.outbox.post(func() error { return r.OnSample(sample) })
}
