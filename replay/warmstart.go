package replay

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnload/turnload/internal/load/workload"
	"github.com/turnload/turnload/metrics"
)

// primingConcurrency, for each endpoint, keeps a router's workers busy and
// still fills their caches in about the order of age.
const primingConcurrency = 8

// join takes the arrivals from before the start, and returns those that will
// send during the run. The others that are still alive count as live sessions.
func (r *run) join(ctx context.Context, arrivals *queue) (joiners []*session) {
	for r.Concurrency == 0 && arrivals.ok && arrivals.head.At < 0 && ctx.Err() == nil {
		arrival := arrivals.pop()
		source := workload.Reveal(arrival.Session)
		if arrival.At+source.End < 0 {
			continue
		}
		next := never
		for member := range source.WithSubagents() {
			if due, ok := member.NextDue(arrival.At); ok {
				next = min(next, due)
			}
		}
		if next < r.drainEnd {
			joiners = append(joiners, r.newFamily(arrival))
		} else if next != never {
			r.live.Add(1)
		}
	}
	return joiners
}

// prime gives the server the contexts that it would hold had the joiners really
// been running: their last turns, oldest first, for one token each.
func (r *run) prime(ctx context.Context, joiners []*session) {
	var primers []*attempt
	for pending := slices.Clone(joiners); len(pending) > 0; pending = pending[1:] {
		s := pending[0]
		pending = append(pending, s.children...)
		if index := s.PrimingTurn(s.arrival.At, r.drainEnd, r.Target.MaxContext); index != workload.None {
			primers = append(primers, &attempt{session: s, index: index, maxTokens: 1})
		}
	}
	sent := func(a *attempt) time.Duration { return a.session.arrival.At + a.session.Turns[a.index].Due }
	slices.SortStableFunc(primers, func(a, b *attempt) int { return cmp.Compare(sent(a), sent(b)) })

	var group errgroup.Group
	group.SetLimit(primingConcurrency * len(r.endpoints))
	for _, a := range primers {
		group.Go(func() error {
			a.due = r.clock.now()
			if ctx.Err() == nil && a.send(ctx, func(time.Duration) {}) {
				a.session.prompts.Finish(a.index, a.prompt, nil)
				a.post(r.emitPriming)
			}
			return nil
		})
	}
	_ = group.Wait() // a failed request is a record, not an error
}

func (r *run) emitPriming(record metrics.Record) error {
	if r.OnPrime == nil {
		return nil
	}
	record.Window = metrics.Warmup
	return r.OnPrime(record)
}
