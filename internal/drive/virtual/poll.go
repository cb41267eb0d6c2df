package virtual

import (
	"time"

	"github.com/turnload/turnload/internal/model/route"
)

// A poll stands for a router's reading of a rank's metrics at every multiple of an interval. It has no
// timer: only a decision can see a reading, so the last one is taken when the rank is about to change or a
// decision needs it. Until then the rank is as it was at the tick.
type poll struct {
	interval time.Duration // 0 if there is no poll
	place    route.Place
	next     time.Duration // the first tick that has not been read
	reading  route.Metrics
	isNew    bool // the router has not been told of the reading
}

// catchUp takes the reading of the last tick, unless that is done. It must precede every change to the worker.
func (r *rank) catchUp(now time.Duration) {
	p := &r.poll
	if p.interval == 0 || now < p.next {
		return
	}
	tick := now - now%p.interval
	status := r.Gauges(tick)
	p.reading = route.Metrics{Running: len(status.Running), Waiting: status.Waiting, KVUsage: status.Usage(), At: r.Origin.Add(tick)}
	p.next, p.isNew = tick+p.interval, true
}

// reportMetrics gives the router the readings that it would have by now.
func (c *Cluster) reportMetrics() {
	if !c.polls {
		return
	}
	now := c.now()
	for _, s := range c.servers {
		for _, r := range s.ranks {
			if r.catchUp(now); r.poll.isNew {
				r.poll.isNew = false
				c.router.Report(r.poll.place, r.poll.reading)
			}
		}
	}
}
