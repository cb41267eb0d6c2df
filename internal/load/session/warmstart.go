package session

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// primersPerEndpoint keeps a small cluster busy and still fills its caches in about the order of age.
const primersPerEndpoint = 8

// PrimersAtOnce returns how many priming requests are in flight together: as many as the sessions under way
// keep open on average, if there are that many workers. Most routers spread sessions over only as many
// workers as are busy at once, so fewer would crowd a large cluster, and more would hide that it lies idle.
func PrimersAtOnce(past []workload.Arrival, endpoints, workers int) int {
	open := 0.0
	for _, arrival := range past {
		if life := arrival.Session.End; life > 0 && arrival.At+life >= 0 {
			for turn := range arrival.Session.AllTurns() {
				open += float64(turn.End-turn.Due) / float64(life)
			}
		}
	}
	return max(primersPerEndpoint*endpoints, min(workers, int(math.Round(open))))
}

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
		next := workload.Never
		for member := range arrival.Session.WithSubagents() {
			next = min(next, member.NextDue(arrival.At))
		}
		if next < r.drainEnd {
			if !primed[i] {
				trees[i] = r.newSessionTree(arrival)
			}
			underWay = append(underWay, trees[i])
		} else if next != workload.Never {
			r.live.change(+1, 0)
		}
	}
	var attempts []*attempt
	for _, p := range primers {
		attempts = append(attempts, &attempt{session: trees[p.arrival].member(p.session), index: p.turn, maxTokens: 1, priming: true})
	}
	r.prime(ctx, attempts, PrimersAtOnce(past, len(r.server.Endpoints), r.Workers))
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
func (r *run) prime(ctx context.Context, primers []*attempt, atOnce int) {
	var taken atomic.Int64
	senders := clock.NewGroup(r.clock)
	for range atOnce {
		senders.Go(func() {
			for i := taken.Add(1) - 1; i < int64(len(primers)) && ctx.Err() == nil; i = taken.Add(1) - 1 {
				a := primers[i]
				a.due = r.clock.elapsed()
				if a.sendFirst(ctx, func(time.Duration) {}) {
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

// idleShare bounds the tokens spent on priming sessions that send nothing during
// the run, as a multiple of the tokens for those that do.
const idleShare = 2

// A Primer is a turn from before a warm start that is sent again, for one token.
type Primer struct {
	arrival int
	session *workload.Session
	turn    int
	sent    time.Duration
}

// Tokens returns the length of its prompt.
func (p Primer) Tokens() int { return p.session.Trace.Input(&p.session.Turns[p.turn]) }

// Primers returns, oldest first, the last turns of the sessions that send before end.
// It adds those of sessions that have finished or are idle throughout the run, but that
// sent more recently and so compete for the cache. Without these, a session that has long
// been idle would still hit. The choice is made among the arrivals of all shards,
// so that together they prime what one process would. limit is the server's context limit, or 0.
func Primers(past, otherShards []workload.Arrival, end time.Duration, limit int) []Primer {
	var primers, idle []Primer
	oldest, room := time.Duration(0), 0
	for i, arrival := range slices.Concat(past, otherShards) {
		for member := range arrival.Session.WithSubagents() {
			turn := member.PrimingTurn(arrival.At, limit)
			if turn == workload.None {
				continue
			}
			p := Primer{i, member, turn, arrival.At + member.Turns[turn].Due}
			if member.NextDue(arrival.At) < end {
				primers = append(primers, p)
				oldest, room = min(oldest, p.sent), room+idleShare*p.Tokens()
			} else {
				idle = append(idle, p)
			}
		}
	}
	oldestFirst := func(a, b Primer) int { return cmp.Compare(a.sent, b.sent) }
	slices.SortStableFunc(idle, oldestFirst)
	for _, p := range slices.Backward(idle) {
		if room -= p.Tokens(); room < 0 || p.sent <= oldest {
			break
		}
		primers = append(primers, p)
	}
	slices.SortStableFunc(primers, oldestFirst)
	return slices.DeleteFunc(primers, func(p Primer) bool { return p.arrival >= len(past) })
}
