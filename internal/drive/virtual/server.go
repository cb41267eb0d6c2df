package virtual

import (
	"fmt"
	"slices"

	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
)

// A server is the ranks behind one URL.
type server struct {
	route.Server
	ranks []*rank
	kills int
}

// A rank is a worker, which its group steps.
type rank struct {
	*worker.Worker
	group *group
	poll  poll
}

// A group runs on a timer the ranks that step together.
type group struct {
	*worker.Group
	ranks []*rank
	timer *clock.Timer
}

// URL returns that of the worker with an index.
func (c *Cluster) URL(index int) string { return fmt.Sprintf("%s-%d", Endpoint, index) }

// Loads returns the router's figures.
func (c *Cluster) Loads() []route.WorkerStats { return c.router.Workers() }

// HoldsJobs reports whether any rank of a worker does.
func (c *Cluster) HoldsJobs(index int) bool {
	return slices.ContainsFunc(c.servers[index].ranks, (*rank).HoldsJobs)
}

// Join starts one more worker.
func (c *Cluster) Join(role route.Role) {
	config := c.config.Simulator
	s := &server{Server: route.Server{
		URL: c.URL(len(c.servers)), Role: role,
		Cache: route.CacheSize{Pool: config.Engine.PoolTokens(), Host: config.Engine.HostTokens(), Block: config.Engine.BlockTokens()},
		// A ring is uneven in a way that the real URLs decide, so each seed draws another.
		RingName: fmt.Sprintf("seed-%d-worker-%d", c.config.Routing.Seed, len(c.servers)),
	}}
	interval := c.router.PollInterval(role)
	c.polls = c.polls || interval > 0
	for _, together := range config.NewGroups(len(c.servers), c.store, c.origin) {
		g := &group{Group: together}
		g.timer = c.clock.NewTimer(g.advance)
		for _, w := range together.Ranks {
			number := len(s.ranks)
			r := &rank{Worker: w, group: g, poll: poll{interval: interval, place: route.Place{Index: len(c.servers), Rank: &number}}}
			r.Stretch = true
			if c.options.Dir != "" && c.options.FullLogs {
				c.logs.Attach(w)
			}
			g.ranks, s.ranks, s.Ranks = append(g.ranks, r), append(s.ranks, r), append(s.Ranks, number)
		}
	}
	c.servers = append(c.servers, s)
	c.router.Join(s.Server)
}

// Drain has a worker leave: it finishes its requests, and gets no new ones.
func (c *Cluster) Drain(index int) {
	c.router.Update(index, func(s *route.Server) { s.Draining = true })
}

// Kill has a worker fail. Its requests end with an error, and its caches are lost.
func (c *Cluster) Kill(index int) {
	c.servers[index].Fault = worker.ErrDown
	c.servers[index].kills++
	c.router.Update(index, func(s *route.Server) { s.Fault = worker.ErrDown })
	for _, r := range c.servers[index].ranks {
		r.catchUp(c.now())
		r.Fail(c.now())
		r.group.setTimer()
	}
}

// Restart kills a worker unless it is down already, and brings it back with empty caches.
func (c *Cluster) Restart(index int) {
	c.Kill(index)
	for _, r := range c.servers[index].ranks {
		r.Restart()
	}
	c.servers[index].Fault = nil
	c.router.Update(index, func(s *route.Server) { s.Fault, s.Draining = nil, false })
}

func (g *group) advance() {
	due := g.Due()
	for _, r := range g.ranks {
		r.catchUp(due)
	}
	g.Complete()
	g.Schedule()
	g.setTimer()
}

// setTimer must follow every change to one of the ranks.
func (g *group) setTimer() {
	if due := g.Due(); due != engine.Never {
		g.timer.Set(g.ranks[0].Origin.Add(due))
	} else {
		g.timer.Stop()
	}
}
