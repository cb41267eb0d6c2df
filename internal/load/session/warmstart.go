package session

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/load/workload"
	"github.com/turnload/turnload/metrics"
)

// PrimingConcurrency, for each endpoint, keeps a router's workers busy and
// still fills their caches in about the order of age.
const PrimingConcurrency = 8

// takeWarmStartSessions takes the arrivals that are under way, and returns those
// that will send during the run. The others that are still alive count as live.
func (r *run) takeWarmStartSessions(ctx context.Context, arrivals *queue) (underWay []*session) {
	for arrivals.ok && arrivals.head.UnderWay && ctx.Err() == nil {
		arrival := arrivals.pop()
		if arrival.At+arrival.Session.End < 0 {
			continue
		}
		if r.slots != nil {
			r.slots.take(ctx)
		}
		next := never
		for member := range arrival.Session.WithSubagents() {
			if due, ok := member.NextDue(arrival.At); ok {
				next = min(next, due)
			}
		}
		if next < r.drainEnd {
			underWay = append(underWay, r.newSessionTree(arrival))
		} else if next != never {
			r.live.change(+1, 0)
		}
	}
	return underWay
}

// prime gives the server the contexts that it would hold had the sessions really
// been running: their last turns, oldest first, for one token each.
func (r *run) prime(ctx context.Context, underWay []*session) {
	var primers []*attempt
	for pending := slices.Clone(underWay); len(pending) > 0; pending = pending[1:] {
		s := pending[0]
		pending = append(pending, s.children...)
		if index := s.PrimingTurn(s.arrival.At, r.drainEnd, r.server.MaxContext); index != workload.None {
			primers = append(primers, &attempt{session: s, index: index, maxTokens: 1, priming: true})
		}
	}
	sent := func(a *attempt) time.Duration { return a.session.arrival.At + a.session.Turns[a.index].Due }
	slices.SortStableFunc(primers, func(a, b *attempt) int { return cmp.Compare(sent(a), sent(b)) })

	var taken atomic.Int64
	senders := clock.NewGroup(r.clock)
	for range PrimingConcurrency * len(r.server.Endpoints) {
		senders.Go(func() {
			for i := taken.Add(1) - 1; i < int64(len(primers)) && ctx.Err() == nil; i = taken.Add(1) - 1 {
				a := primers[i]
				a.due = r.clock.elapsed()
				if a.send(ctx, func(time.Duration) {}) {
					a.session.prompts.Finish(a.index, a.prompt, nil)
					a.post(r.emitPriming)
				}
				r.clock.sleepUntil(ctx, a.session.pausedUntil)
				a.session.pausedUntil = 0 // the clock is about to start anew
			}
		})
	}
	senders.Wait()
}

func (r *run) emitPriming(record metrics.Record) error {
	if r.OnPrime == nil {
		return nil
	}
	record.Window = metrics.Warmup
	return r.OnPrime(record)
}
