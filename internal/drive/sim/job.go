package sim

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/worker"
)

// A job is a request that has been accepted. The worker only counts tokens
// on it, so a client that reads slowly holds up nobody.
type job struct {
	worker.Job
	rank    *rank
	reply   *reply
	handoff handoff // unless the request's role is Colocated

	generated atomic.Int64
	wake      chan struct{}
	failure   chan error
}

func newJob(r *rank, request *engine.Request, reply *reply) *job {
	j := &job{rank: r, reply: reply, wake: make(chan struct{}, 1), failure: make(chan error, 1)}
	j.Job = worker.Job{Request: request, OnFailure: func(err error) { j.failure <- err }, OnTokens: func([]time.Duration) {
		reply.noteStep(int(j.generated.Load()), request.Generated)
		j.generated.Store(int64(request.Generated))
		notify(j.wake)
	}}
	return j
}

// add queues the job, which the caller must remove in the end.
func (j *job) add() { j.rank.use(func(w *worker.Worker, now time.Duration) { w.Add(&j.Job, now) }) }

// remove aborts the job unless it has ended, and frees what it still holds. It reports false if the job had left already.
func (j *job) remove() (held bool) {
	j.rank.use(func(w *worker.Worker, now time.Duration) { held = w.Remove(&j.Job, now) })
	return held
}

// await returns the number of generated tokens once it is above seen.
func (j *job) await(ctx context.Context, seen int) (int, error) {
	for {
		if generated := int(j.generated.Load()); generated > seen {
			return generated, nil
		}
		select {
		case <-j.wake:
		case err := <-j.failure:
			return seen, err
		case <-ctx.Done():
			return seen, ctx.Err()
		}
	}
}

// run takes a job through its worker, and reports each rise in the number of
// generated tokens. If ctx ends or progress fails, the request is aborted.
func (a *api) run(ctx context.Context, j *job, progress func(generated int) error) (err error) {
	freeSource := func() bool { return true }
	if j.Role == engine.Import {
		kills := a.kills.Load()
		freeSource, err = a.exchange.claim(ctx, j.handoff)
		if err != nil {
			return err
		}
		if a.kills.Load() > kills { // while it waited for the prefill
			freeSource()
			return worker.ErrDown
		}
	}
	j.add()
	generated, err := j.await(ctx, 0)
	if !freeSource() && err == nil {
		err = worker.ErrPrefillLost
	}
	for err == nil {
		err = progress(generated)
		if err != nil || generated == j.MaxTokens {
			break
		}
		generated, err = j.await(ctx, generated)
	}
	if err == nil && j.Role == engine.Export {
		a.exchange.offer(j.handoff, j.remove)
	} else {
		j.remove()
	}
	return err
}
