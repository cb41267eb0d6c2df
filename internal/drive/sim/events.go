package sim

import (
	"context"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire/transport"
)

// drainCheck is how often a worker that drains is looked at.
const drainCheck = 5 * time.Millisecond

// Events are what befalls the workers of a cluster that has a proxy.
type Events struct {
	Plan cluster.Plan
	// Steady tells when the steady window starts, from which the events count.
	Steady <-chan time.Time
	// OnChange gets each change that an event makes to a worker.
	OnChange func(schema.EventRow)
}

// followPlan makes the events happen in real time, until they are over or ctx ends.
func (c *Cluster) followPlan(ctx context.Context) {
	events := &c.config.Events
	if len(events.Plan.Events) == 0 {
		return
	}
	var timeline *cluster.Timeline
	select {
	case steady := <-events.Steady:
		timeline = cluster.NewTimeline(events.Plan, &c.config.Config, fleet{c, ctx}, steady, events.OnChange)
	case <-ctx.Done():
		return
	}
	for {
		// A late wake-up must not shift the plan, or an event would miss a worker that starts just in time.
		now := time.Now()
		if at, exists := timeline.Due(); exists && at.Before(now) {
			now = at
		}
		timeline.Advance(now)
		var due, drained <-chan time.Time
		if at, exists := timeline.Due(); exists {
			due = time.After(time.Until(at))
		}
		if timeline.Drains() {
			drained = time.After(drainCheck)
		}
		select {
		case <-due:
		case <-drained:
		case <-ctx.Done():
			return
		}
	}
}

// A fleet is the cluster.Fleet of a cluster that serves until ctx ends.
type fleet struct {
	*Cluster
	ctx context.Context
}

func (f fleet) Loads() []route.WorkerStats { return f.proxy.Loads() }

func (f fleet) URL(index int) string { return f.apis[index].listener.URL() }

func (f fleet) HoldsJobs(index int) bool {
	return slices.ContainsFunc(f.apis[index].ranks, func(r *rank) (holds bool) {
		r.use(func(w *worker.Worker, _ time.Duration) { holds = w.HoldsJobs() })
		return holds
	})
}

func (f fleet) Join(role route.Role) {
	a := f.apis[f.started.Add(1)-1]
	endpoint, _ := transport.ParseEndpoint(a.listener.URL()) // a listener's URL is valid
	bootstrapPort := 0
	if a.bootstrap != nil {
		bootstrapPort = a.bootstrap.Port()
	}
	f.proxy.Join(f.ctx, role, endpoint, bootstrapPort)
}

// Drain has a worker finish its requests, while the proxy sends it no new ones.
func (c *Cluster) Drain(index int) { c.proxy.Drain(index) }

// Kill has a worker fail as a process does: its connections are cut, and its caches are lost. Its port
// stays open, since another program might take it, so the proxy is told what a refused connection would tell it.
func (c *Cluster) Kill(index int) {
	if c.proxy != nil {
		c.proxy.Announce(index, worker.ErrDown)
	}
	a := c.apis[index]
	a.down.Store(true)
	for _, r := range a.ranks {
		r.use((*worker.Worker).Fail)
	}
	a.kills.Add(1)
}

// Restart brings a worker that was killed back.
func (c *Cluster) Restart(index int) {
	for _, r := range c.apis[index].ranks {
		r.use(func(w *worker.Worker, _ time.Duration) { w.Restart() })
	}
	c.apis[index].down.Store(false)
	if c.proxy != nil {
		c.proxy.Announce(index, nil)
	}
}
