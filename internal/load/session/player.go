// Package session is the one session loop. Sessions arrive on a schedule that
// nothing the server does can slow. Within a session the loop is closed: a turn
// waits for the one before it, and carries that turn's real reply.
//
// The loop tells the time, waits and starts tasks only through a clock.Clock,
// and reaches the server only through a backend.Backend.
package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"math"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/pulse"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// A Dispatch says when the turns after a session's first are due.
type Dispatch string

// The values of replay.Dispatch.
const (
	DispatchThink     Dispatch = "think"
	DispatchTimestamp Dispatch = "timestamp"
)

// A Player plays arrivals. The fields that it shares with replay.Player are
// documented there.
type Player struct {
	Windows        metrics.Windows
	Salt           string
	Dispatch       Dispatch
	Concurrency    int
	MaxRequestRate float64
	Retries        int
	NoFeedReplies  bool
	NoHashIDs      bool
	StartAt        time.Time
	// Seed fixes the jitter of retries.
	Seed int64
	// MaxErrorRate, if set, stops the run with ErrErrorRate once more than this
	// share of its recent requests have failed. Priming does not count.
	MaxErrorRate *float64

	// OtherShards holds the arrivals under way that other processes play. They decide which of ours are primed.
	OtherShards []workload.Arrival

	// Workers is how many prefill behind the endpoints, or 0 if that is not known.
	Workers int

	// SampleInterval is a second if it is 0.
	SampleInterval time.Duration

	// The callbacks must not wait on the clock. Only OnRecord is required.
	OnRecord func(metrics.Record) error
	OnPrime  func(metrics.Record) error
	OnStart  func(time.Time) error
	OnSample func(metrics.Sample) error

	pulse *pulse.Pulse
}

// RunHTTP is Run in real time, on the servers of a config. Its samples also say
// how promptly this process ran.
func (p Player) RunHTTP(ctx context.Context, config client.Config, arrivals iter.Seq[workload.Arrival]) (err error) {
	server := &backend.HTTP{Config: config}
	defer server.Close()
	if p.OnSample != nil {
		p.pulse, err = pulse.Start(server.WaitForPendingReads)
		if err != nil {
			return err
		}
		defer p.pulse.Stop()
	}
	return p.Run(ctx, clock.Real{}, server, arrivals)
}

// Run plays the arrivals, and returns when every session is done or the drain has
// ended. If it stops before that, it returns the cause. Every request gets a record.
func (p Player) Run(ctx context.Context, c clock.Clock, server backend.Backend, arrivals iter.Seq[workload.Arrival]) error {
	if err := p.validate(); err != nil {
		return err
	}
	p.Salt = cmp.Or(p.Salt, rand.Text())
	queue := newQueue(arrivals)
	defer queue.stop()
	return newRun(p, c, server).play(ctx, queue)
}

func (p *Player) validate() error {
	w := p.Windows
	switch {
	case min(w.Warmup, w.Steady, w.Drain) < 0 || max(w.Warmup, w.Steady, w.Drain) > workload.MaxTime:
		return errors.New("a length in Player.Windows is out of range")
	case p.Dispatch != "" && p.Dispatch != DispatchThink && p.Dispatch != DispatchTimestamp:
		return errors.New("the Dispatch of a Player must be DispatchThink or DispatchTimestamp")
	case p.Concurrency < 0 || p.Concurrency > 1_000_000:
		return errors.New("the Concurrency of a Player must be from 0 to 1,000,000")
	case p.Retries < 0 || p.Retries > maxRetries:
		return errors.New("the Retries of a Player must be from 0 to 100")
	case !(p.MaxRequestRate >= 0) || math.IsInf(p.MaxRequestRate, 1):
		return errors.New("the MaxRequestRate of a Player must be finite and not negative")
	}
	return nil
}
