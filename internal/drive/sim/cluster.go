// Package sim serves simulated vLLM engines over HTTP, for trying workloads
// and routing policies without GPUs. No model runs: package engine says what
// each step does and how long it takes, and this package lets that time pass.
package sim

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/result/folder"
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
	Proxy proxy.Serving
	// Warn hears of failures that do not stop the cluster. It may be called concurrently.
	Warn func(error)
}

// A Cluster is workers whose ports are open, and perhaps the proxy before them.
type Cluster struct {
	config    Config
	apis      []*api
	workers   []*simEngine // the ranks of all apis
	exchange  *exchange
	breakdown *os.File          // the proxy's log, or nil
	listeners []*serve.Listener // the proxy's, then the workers', then the bootstrap ports
}

// A Report tells how well the host kept the simulated pace.
type Report struct {
	Steps int64 `json:"steps"`
	// LatenessP99 is how long after its deadline a step ended, in seconds.
	LatenessP99 float64 `json:"lateness_p99_s"`
}

// Open opens a cluster's ports and logs. The caller must then call Serve.
func Open(config Config) (*Cluster, error) {
	c := &Cluster{config: config, exchange: newExchange()}
	if err := c.open(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) open() error {
	if err := c.listen(); err != nil {
		return err
	}
	store := c.config.Simulator.Engine.NewStore(c.config.Simulator.StoreBlocks)
	listeners := c.listeners[c.proxies():]
	for i := range c.config.WorkerCount() {
		a := &api{config: &c.config, exchange: c.exchange, listener: listeners[i]}
		if i < c.bootstraps() {
			a.bootstrap = listeners[c.config.WorkerCount()+i]
		}
		for rank := range c.config.Simulator.Ranks {
			w := newWorker(engine.New(c.config.Simulator.Engine, store))
			w.engineID = fmt.Sprintf("sim-%d_dp%d", a.listener.Port(), rank)
			c.exchange.engines[w.engineID] = true
			a.ranks = append(a.ranks, w)
		}
		c.apis = append(c.apis, a)
		c.workers = append(c.workers, a.ranks...)
	}
	return c.openLogs()
}

func (c *Cluster) proxies() int {
	if c.config.HasProxy() {
		return 1
	}
	return 0
}

func (c *Cluster) bootstraps() int {
	if c.config.Routing.Connector == route.Mooncake {
		return c.config.PrefillWorkers
	}
	return 0
}

func (c *Cluster) listen() error {
	first, err := serve.Listen(c.config.Listen)
	if err != nil {
		return fmt.Errorf("--listen %s: %w", c.config.Listen, err)
	}
	c.listeners = append(c.listeners, first)
	host := first.Addr().(*net.TCPAddr).IP.String()
	anyPort := strings.Trim(c.config.Listen[strings.LastIndex(c.config.Listen, ":")+1:], "0") == ""
	servers := c.proxies() + c.config.WorkerCount()
	for i := 1; i < servers+c.bootstraps(); i++ {
		port := first.Port() + i
		if anyPort {
			port = 0
		} else if i >= servers {
			port = c.config.Routing.BootstrapPort + i - servers
		}
		listener, err := serve.Listen(net.JoinHostPort(host, strconv.Itoa(port)))
		if err != nil {
			return fmt.Errorf("the cluster also needs port %d: %w", port, err)
		}
		c.listeners = append(c.listeners, listener)
	}
	return nil
}

func (c *Cluster) openLogs() error {
	if c.config.LogDir == "" {
		return nil
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	if err != nil {
		return err
	}
	for i, w := range c.workers {
		rows := Rows{Worker: schema.WorkerID(c.config.Simulator.EngineName(i)), Origin: w.origin}
		w.log, err = openWorkerLog(c.config.LogDir, rows, encoder, c.config.Warn)
		if err != nil {
			return err
		}
	}
	if c.config.HasProxy() {
		c.breakdown, err = createLog(c.config.LogDir, folder.BreakdownFile)
	}
	return err
}

func (c *Cluster) close() {
	if c.breakdown != nil {
		if err := c.breakdown.Close(); err != nil {
			c.config.Warn(err)
		}
	}
	close(c.exchange.closed)
	for _, listener := range c.listeners {
		listener.Close()
	}
	for _, w := range c.workers {
		if w.log != nil {
			w.log.close()
		}
	}
}

// URLs returns the proxy's URL if there is one, then the workers', prefill before decode.
func (c *Cluster) URLs() []string { return urls(c.listeners[:len(c.listeners)-c.bootstraps()]) }

// BootstrapURLs returns those of the mooncake prefill workers.
func (c *Cluster) BootstrapURLs() []string {
	return urls(c.listeners[len(c.listeners)-c.bootstraps():])
}

func urls(listeners []*serve.Listener) []string {
	var urls []string
	for _, listener := range listeners {
		urls = append(urls, listener.URL())
	}
	return urls
}

// Serve answers requests until ctx ends, then cuts those still open and closes the logs.
func (c *Cluster) Serve(ctx context.Context) (Report, error) {
	defer c.close()
	group, front := errgroup.WithContext(ctx)
	// The workers outlast the proxy, which would else report them as down.
	ctx, stopWorkers := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error {
		defer stopWorkers()
		if c.config.HasProxy() {
			return c.serveProxy(front)
		}
		<-front.Done()
		return nil
	})
	for _, a := range c.apis {
		group.Go(func() error { return serve.Server{Handler: a.handle}.Serve(ctx, a.listener) })
		if a.bootstrap != nil {
			group.Go(func() error { return serve.Server{Handler: a.handleBootstrap}.Serve(ctx, a.bootstrap) })
		}
	}
	for _, w := range c.workers {
		group.Go(func() error { w.run(ctx); return nil })
		if w.log != nil {
			group.Go(func() error { w.takeSnapshots(ctx); return nil })
		}
	}
	err := group.Wait()
	lateness := newLateness()
	for _, w := range c.workers {
		lateness.merge(&w.stats.lateness)
	}
	return Report{lateness.Count, lateness.quantile(0.99)}, err
}
