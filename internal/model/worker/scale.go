package worker

import (
	"fmt"
	"math"
	"time"

	"github.com/turnload/turnload/internal/stats"
)

// unmeasuredFactor is how many times as fast or as slow a prefill may be where nothing has measured it.
const unmeasuredFactor = 2

// A Scaling multiplies the times of a worker.
type Scaling struct {
	Prefill float64 `json:"prefill"`
	Decode  float64 `json:"decode"`
}

// Scaled returns the worker with its times multiplied. Compute and the delay before the
// queue go with the prefill, and the reading of weights and of KV with the decode.
func (c Config) Scaled(by Scaling) Config {
	scale := func(factor float64, times ...*time.Duration) {
		for _, t := range times {
			*t = time.Duration(math.Round(float64(*t) * factor))
		}
	}
	cost := &c.Engine.Cost
	scale(by.Prefill, &cost.Token, &cost.Attention, &cost.Request, &cost.Prompt)
	scale(by.Decode, &cost.Step, &cost.Experts, &cost.Draft, &cost.Context, &cost.MixedContext)
	return c
}

// A Margin holds the fastest and the slowest worker that a range must allow for.
type Margin struct {
	Faster Scaling `json:"faster"`
	Slower Scaling `json:"slower"`
}

// Margin returns that of a prediction, or of a fit under a load beyond its range. It is nil for any other worker.
func (b *Basis) Margin() *Margin {
	if b == nil || b.Kind != Predicted && !b.Beyond {
		return nil
	}
	var ttft, tpot float64
	measured := !b.Beyond && len(b.Overrides) == 0
	if e := b.PredictionError; e != nil {
		ttft, tpot, measured = e.TTFT.P90, e.TPOT.P90, measured && e.Unmeasured == ""
	}
	if b.Fit != nil {
		ttft = 0
		if own := b.Fit.Error.TPOT; own != nil {
			tpot = max(tpot, math.Abs(*own)) // the cost of long contexts is still the prediction's
		}
	}
	var m Margin
	m.Faster.Prefill, m.Slower.Prefill = factorsWithin(ttft)
	m.Faster.Decode, m.Slower.Decode = factorsWithin(tpot)
	if !measured {
		m.Faster.Prefill, m.Slower.Prefill = min(m.Faster.Prefill, 1.0/unmeasuredFactor), max(m.Slower.Prefill, unmeasuredFactor)
	}
	return &m
}

// AnyMargin is Margin, but gives a fit within its range what its own errors allow. It is nil if no error is known.
func (b *Basis) AnyMargin() *Margin {
	if m := b.Margin(); m != nil || b == nil || b.Fit == nil || b.Fit.Error.TTFT == nil && b.Fit.Error.TPOT == nil {
		return m
	}
	var m Margin
	m.Faster.Prefill, m.Slower.Prefill = factorsWithin(math.Abs(stats.Or(b.Fit.Error.TTFT, 0)))
	m.Faster.Decode, m.Slower.Decode = factorsWithin(math.Abs(stats.Or(b.Fit.Error.TPOT, 0)))
	return &m
}

// factorsWithin returns the least and the most that a true time may be, as multiples of one
// that is off by a share of it. A time that is 30% too low hides one 1/0.7 times as long. That
// has no bound as the error nears 100%, which only a time that is too high can reach.
func factorsWithin(share float64) (least, most float64) {
	return 1 / (1 + share), max(1+share, 1/max(1-share, 1.0/unmeasuredFactor))
}

// String says what the margin allows.
func (m *Margin) String() string {
	return fmt.Sprintf("prefills that take %.2f to %.2f times as long, and decodes %.2f to %.2f times", m.Faster.Prefill, m.Slower.Prefill, m.Faster.Decode, m.Slower.Decode)
}
