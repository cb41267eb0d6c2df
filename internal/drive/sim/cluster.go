// Package sim serves simulated vLLM engines over HTTP, for trying workloads
// and routing policies without GPUs. No model runs: package worker says what
// each step does and how long it takes, and this package lets that time pass.
package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnload/turnload/internal/drive/logs"
	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire/serve"
)

// A Config is a cluster that has a Simulator, and where to serve it.
type Config struct {
	cluster.Config
	// Listen is the first server's address. The others take the ports that
	// follow, or free ones if its port is 0.
	Listen string
	LogDir string
	// Proxy is for the proxy, if there is one.
	Proxy  proxy.Serving
	Events Events
	// Warn hears of failures that do not stop the cluster. It may be called concurrently.
	Warn func(error)
}

// A Cluster is workers whose ports are open, and perhaps the proxy in front of them.
type Cluster struct {
	config   Config
	apis     []*api       // also of the workers that events will add
	started  atomic.Int64 // how many of those have joined
	ranks    []*rank      // of all apis
	groups   []*group     // of those ranks
	exchange *exchange
	logs     logs.Folder
	proxy    *proxy.Proxy // or nil
	// listeners are the proxy's, if there is one, and then the workers'. Mooncake prefill workers have bootstraps too.
	listeners, bootstraps []*serve.Listener
}

// Open opens a cluster's ports and logs. The caller must then call Serve.
func Open(config Config) (*Cluster, error) {
	c := &Cluster{config: config, exchange: newExchange(), logs: logs.Folder{Dir: config.LogDir, Warn: config.Warn}}
	if err := cmp.Or(c.open(), c.logs.Err()); err != nil {
		_ = c.close() // the first error is the cause
		return nil, err
	}
	return c, nil
}

func (c *Cluster) open() error {
	if err := c.listen(); err != nil {
		return err
	}
	c.started.Store(int64(c.config.WorkerCount()))
	simulator := c.config.Simulator
	store, origin := simulator.Engine.NewStore(simulator.StoreBlocks), time.Now()
	for i, a := range c.apis {
		for _, steps := range simulator.NewGroups(i, store, origin) {
			g := newGroup(steps, len(a.ranks), simulator.Model)
			c.groups, a.ranks = append(c.groups, g), append(a.ranks, g.ranks...)
		}
		for number, r := range a.ranks {
			r.engineID = fmt.Sprintf("sim-%d_dp%d", a.listener.Port(), number)
			c.exchange.engines[r.engineID] = true
			if c.config.LogDir != "" {
				c.logs.Attach(r.worker)
			}
		}
		c.ranks = append(c.ranks, a.ranks...)
	}
	if c.config.HasProxy() {
		return c.openProxy()
	}
	return nil
}

// openProxy puts the real proxy in front of the workers, which it reaches over real connections.
func (c *Cluster) openProxy() error {
	config, err := proxy.NewConfig(c.config.Config, c.URLs()[1:])
	if err != nil {
		return err
	}
	config.Serving = c.config.Proxy
	config.Notify = func(message string) { c.config.Warn(errors.New(message)) }
	if c.config.LogDir != "" {
		config.Log = c.logs.Create(schema.BreakdownFile)
	}
	for _, listener := range c.bootstraps[:min(len(c.bootstraps), c.config.PrefillWorkers)] {
		config.BootstrapPorts = append(config.BootstrapPorts, listener.Port())
	}
	c.proxy = proxy.New(config, c.listeners[0])
	return nil
}

// listen opens every port, also those of the workers that events will add, and gives each worker its api.
func (c *Cluster) listen() error {
	first, err := serve.Listen(c.config.Listen)
	if err != nil {
		return fmt.Errorf("--listen %s: %w", c.config.Listen, err)
	}
	c.listeners = append(c.listeners, first)
	host := first.Addr().(*net.TCPAddr).IP.String()
	anyPort := strings.Trim(c.config.Listen[strings.LastIndex(c.config.Listen, ":")+1:], "0") == ""
	openNext := func(list *[]*serve.Listener, firstPort int) (*serve.Listener, error) {
		port := firstPort + len(*list)
		if anyPort {
			port = 0
		}
		listener, err := serve.Listen(net.JoinHostPort(host, strconv.Itoa(port)))
		if err != nil {
			return nil, fmt.Errorf("the cluster also needs port %d: %w", port, err)
		}
		*list = append(*list, listener)
		return listener, nil
	}
	for i, role := range c.config.Roles(c.config.Events.Plan) {
		a := &api{config: &c.config, exchange: c.exchange, listener: first}
		if i > 0 || c.config.HasProxy() {
			a.listener, err = openNext(&c.listeners, first.Port())
		}
		if err == nil && role == route.Prefill && c.config.Routing.Connector == route.Mooncake {
			a.bootstrap, err = openNext(&c.bootstraps, c.config.Routing.BootstrapPort)
		}
		if err != nil {
			return err
		}
		c.apis = append(c.apis, a)
	}
	return nil
}

func (c *Cluster) close() error {
	close(c.exchange.closed)
	for _, listener := range slices.Concat(c.listeners, c.bootstraps) {
		listener.Close()
	}
	return c.logs.Close()
}

// URLs returns the proxy's URL if there is one, then those of the workers at the start, prefill before decode.
func (c *Cluster) URLs() []string {
	return urls(c.listeners[:len(c.listeners)-c.config.Events.Plan.Added()])
}

// BootstrapURLs returns those of the mooncake prefill workers.
func (c *Cluster) BootstrapURLs() []string { return urls(c.bootstraps) }

func urls(listeners []*serve.Listener) (urls []string) {
	for _, listener := range listeners {
		urls = append(urls, listener.URL())
	}
	return urls
}

// Serve answers requests until ctx ends, then cuts those still open and closes the logs.
func (c *Cluster) Serve(ctx context.Context) (Report, error) {
	tasks, front := errgroup.WithContext(ctx)
	// The workers outlast the proxy, which would otherwise report them as down.
	ctx, stopWorkers := context.WithCancel(context.WithoutCancel(ctx))
	tasks.Go(func() error {
		defer stopWorkers()
		if c.proxy != nil {
			return c.proxy.Serve(front)
		}
		<-front.Done()
		return nil
	})
	for _, a := range c.apis {
		tasks.Go(func() error { return serve.Server{Handler: a.handle}.Serve(ctx, a.listener) })
		if a.bootstrap != nil {
			tasks.Go(func() error { return serve.Server{Handler: a.handleBootstrap}.Serve(ctx, a.bootstrap) })
		}
	}
	for _, g := range c.groups {
		tasks.Go(func() error { g.run(ctx); return nil })
	}
	tasks.Go(func() error { c.logSnapshots(ctx); return nil })
	tasks.Go(func() error { c.followPlan(front); return nil })
	err := tasks.Wait()
	if err := c.close(); err != nil {
		c.config.Warn(err)
	}
	return reportOf(c.ranks...), err
}

// logSnapshots logs every pool, busy or idle, until ctx ends.
func (c *Cluster) logSnapshots(ctx context.Context) {
	for tick := time.Tick(worker.SnapshotInterval); c.config.LogDir != ""; {
		for _, r := range c.ranks[:int(c.started.Load())*c.config.Simulator.Ranks] {
			r.use((*worker.Worker).LogSnapshot)
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}
