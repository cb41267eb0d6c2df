package proxy

import (
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire/transport"
)

// workers returns all that have joined, by their indices.
func (p *Proxy) workers() []*worker { return *p.joined.Load() }

// joinConfigured has the configured workers join the router, prefill before decode.
func (p *Proxy) joinConfigured() {
	p.joined.Store(new([]*worker))
	for role, endpoints := range p.config.endpoints() {
		for i, endpoint := range *endpoints {
			p.setDraining(p.add(route.Role(role), endpoint, p.config.bootstrapPort(i)), false)
		}
	}
}

// add returns a new worker, which drains so that no request is routed to it before the proxy lists it.
func (p *Proxy) add(role route.Role, endpoint transport.Endpoint, bootstrapPort int) *worker {
	w := &worker{role: role, pool: transport.NewPool(endpoint, p.config.TLS), checkWanted: make(chan struct{}, 1)}
	w.index = p.router.Join(route.Server{URL: endpoint.String(), Role: role, Draining: true})
	if p.config.Connector == route.Mooncake && role == route.Prefill {
		host := net.JoinHostPort(endpoint.Hostname(), strconv.Itoa(bootstrapPort))
		w.bootstrap = transport.NewPool(transport.Endpoint{Host: host}, nil) // a bootstrap server never has TLS
	}
	p.joined.Store(new(append(slices.Clip(p.workers()), w)))
	return w
}

// Join adds a worker with the next index to a proxy that serves until ctx ends. Calls must not overlap.
// Only a Mooncake prefill worker has a use for bootstrapPort.
func (p *Proxy) Join(ctx context.Context, role route.Role, endpoint transport.Endpoint, bootstrapPort int) {
	w := p.add(role, endpoint, bootstrapPort)
	_ = p.readRanks(ctx, w) // it is asked again until it answers
	p.setDraining(w, false)
	select {
	case p.newcomers <- w:
	case <-ctx.Done():
	}
}

// Loads returns the router's figures.
func (p *Proxy) Loads() []route.WorkerStats { return p.router.Workers() }

// Drain has a worker finish its requests, and get no new ones until Announce brings it back.
func (p *Proxy) Drain(index int) { p.setDraining(p.workers()[index], true) }

func (p *Proxy) setDraining(w *worker, draining bool) {
	p.router.Update(w.index, func(s *route.Server) { s.Draining = draining })
}

// Announce tells that a worker is gone for a reason or, given nil, that it is back. It is for a caller that runs
// the worker and so knows better: from then on, no health check marks that worker down or up.
func (p *Proxy) Announce(index int, fault error) {
	w := p.workers()[index]
	p.router.Update(index, func(s *route.Server) {
		w.announced.Store(&fault)
		s.Fault, s.Draining = fault, false
	})
}

// refusal returns what a connection to a worker would meet, if it was announced as gone.
func (w *worker) refusal() error {
	if fault := w.announced.Load(); fault != nil && *fault != nil {
		return &transport.DialError{Err: *fault}
	}
	return nil
}
