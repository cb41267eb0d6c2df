package virtual

import (
	"fmt"

	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
)

// A server is the ranks behind one URL.
type server struct {
	route.Server
	ranks []*rank
}

// A rank runs one worker on a timer.
type rank struct {
	*worker.Worker
	timer *clock.Timer
	poll  poll
}

// Join starts one more worker, and returns its index.
func (c *Cluster) Join(role route.Role) (index int) {
	config := c.config.Simulator
	s := &server{Server: route.Server{
		URL: fmt.Sprintf("%s-%d", Endpoint, len(c.servers)), Role: role,
		Cache: route.CacheSize{Pool: config.Engine.PoolTokens(), Host: config.Engine.HostTokens(), Block: config.Engine.BlockTokens()},
		// A ring is uneven in a way that the real URLs decide, so each seed draws another.
		RingName: fmt.Sprintf("seed-%d-worker-%d", c.config.Routing.Seed, len(c.servers)),
	}}
	interval := c.router.PollInterval(role)
	c.polls = c.polls || interval > 0
	for number, w := range config.NewRanks(len(c.servers), c.store, c.origin) {
		r := &rank{Worker: w, poll: poll{interval: interval, place: route.Place{Index: len(c.servers), Rank: &number}}}
		r.Stretch, r.timer = true, c.clock.NewTimer(r.advance)
		if c.options.Dir != "" && c.options.FullLogs {
			c.logs.Attach(w)
		}
		s.ranks, s.Ranks = append(s.ranks, r), append(s.Ranks, number)
	}
	c.servers = append(c.servers, s)
	return c.router.Join(s.Server)
}

// Drain has a worker leave: it finishes its requests, and gets no new ones.
func (c *Cluster) Drain(index int) {
	c.router.Update(index, func(s *route.Server) { s.Draining = true })
}

// Kill has a worker fail. Its requests end with an error, and its caches are lost.
func (c *Cluster) Kill(index int) {
	c.servers[index].Fault = worker.ErrDown
	c.router.Update(index, func(s *route.Server) { s.Fault = worker.ErrDown })
	for _, r := range c.servers[index].ranks {
		r.catchUp(c.now())
		r.Fail(c.now())
		r.setTimer()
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

func (r *rank) advance() {
	r.catchUp(r.Due())
	r.Complete()
	r.Schedule()
	r.setTimer()
}

// setTimer must follow every change to the worker.
func (r *rank) setTimer() {
	if due := r.Due(); due != engine.Never {
		r.timer.Set(r.Origin.Add(due))
	} else {
		r.timer.Stop()
	}
}
