package sim

import (
	"context"

	"github.com/turnload/turnload/internal/model/engine"
)

// A job is a request that has been accepted.
type job struct {
	worker  *simEngine
	request *engine.Request
	reply   *reply
	handoff handoff // unless the request's role is Whole
}

// run takes a job through the engine, and reports each rise in the number of
// generated tokens. If ctx ends or progress fails, the request is aborted.
func (a *api) run(ctx context.Context, j *job, progress func(generated int) error) (err error) {
	freeSource := func() {}
	if j.request.Role == engine.Import {
		freeSource, err = a.exchange.claim(ctx, j.handoff)
		if err != nil {
			return err
		}
	}
	t := j.worker.add(j.request)
	generated, err := t.await(ctx, 0)
	freeSource()
	for err == nil {
		err = progress(generated)
		if err != nil || generated == j.request.MaxTokens {
			break
		}
		generated, err = t.await(ctx, generated)
	}
	if err == nil && j.request.Role == engine.Export {
		a.exchange.offer(j.handoff, func() { j.worker.remove(t) })
	} else {
		j.worker.remove(t)
	}
	return err
}
