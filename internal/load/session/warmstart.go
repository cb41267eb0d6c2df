package session

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// PrimingConcurrency, for each endpoint, keeps a router's workers busy and
// still fills their caches in about the order of age.
const PrimingConcurrency = 8

// takeWarmStartSessions takes the arrivals that are under way, primes the server, and
// returns those that will send during the run. The others that are still alive count as live.
func (r *run) takeWarmStartSessions(ctx context.Context, arrivals *queue) (underWay []*session) {
	var past []workload.Arrival
	for arrivals.ok && arrivals.head.UnderWay && ctx.Err() == nil {
		past = append(past, arrivals.pop())
	}
	primers := Primers(past, r.OtherShards, r.drainEnd, r.server.MaxContext)
	primed := make([]bool, len(past))
	for _, p := range primers {
		primed[p.arrival] = true
	}
	// Trees are made in the order of arrival, or a pass would forget what its sessions share.
	trees := make([]*session, len(past))
	for i, arrival := range past {
		if primed[i] {
			trees[i] = r.newSessionTree(arrival)
		}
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
			if !primed[i] {
				trees[i] = r.newSessionTree(arrival)
			}
			underWay = append(underWay, trees[i])
		} else if next != never {
			r.live.change(+1, 0)
		}
	}
	var attempts []*attempt
	for _, p := range primers {
		attempts = append(attempts, &attempt{session: trees[p.arrival].member(p.session), index: p.turn, maxTokens: 1, priming: true})
	}
	r.prime(ctx, attempts)
	return underWay
}

// member returns the session of a tree that plays source.
func (s *session) member(source *workload.Session) *session {
	if s.Session == source {
		return s
	}
	for _, child := range s.children {
		if found := child.member(source); found != nil {
			return found
		}
	}
	return nil
}

// prime gives the server the contexts that it would hold had the sessions really been running.
func (r *run) prime(ctx context.Context, primers []*attempt) {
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
