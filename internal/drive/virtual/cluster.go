// Package virtual is a simulated cluster in virtual time: the proxy's router and
// simulated workers behind the session loop's Backend, with no socket
// between them. No token is ever made; a prompt stays the spans that it was built from.
package virtual

import (
	"context"
	"time"

	"github.com/turnload/turnload/internal/drive/logs"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/schema"
)

// Endpoint is what records call the cluster. Like the workers' URLs, it is never dialed.
const Endpoint = "http://sim"

// Options say what a Cluster keeps of a run.
type Options struct {
	// Timeout bounds a request, unless it is 0.
	Timeout time.Duration
	// Dir, if set, gets the breakdown. With FullLogs that has the candidates, and
	// step logs and KV snapshots go beside it, which takes many times as long.
	Dir      string
	FullLogs bool
	// OnPlacement, if set, gets each request's row of the breakdown as the request ends.
	OnPlacement func(*schema.BreakdownRow)
	// OnScrape, if set, gets each worker's figures every ScrapeInterval.
	OnScrape       func(schema.ScrapeRow)
	ScrapeInterval time.Duration
	// OnEvent, if set, gets each change that an event makes to a worker.
	OnEvent func(schema.EventRow)
}

// A Cluster implements backend.Backend and cluster.Fleet. Only the tasks of its clock may use it.
type Cluster struct {
	clock   *clock.Virtual
	origin  time.Time // of the workers' times
	config  cluster.Config
	options Options

	router       *route.Router
	polls        bool // the router reads some worker's metrics
	servers      []*server
	store        *engine.Store // that the workers share, or nil
	logs         logs.Folder
	logBreakdown func(*schema.BreakdownRow) // nil without a folder
	sessionTag   string                     // that starts the ids of the run's sessions
	// replyIDs stands for the ids of every reply, which nothing reads.
	replyIDs []uint32
	blocks   []uint64 // of the last prompt that was routed

	timeline   *cluster.Timeline // nil without events
	eventTimer *clock.Timer
}

// New returns an idle cluster, given a config that has a Simulator. The caller must Close it.
func New(v *clock.Virtual, config cluster.Config, options Options) (*Cluster, error) {
	c := &Cluster{clock: v, origin: v.Now(), config: config, options: options, logs: logs.Folder{Dir: options.Dir}}
	c.router, c.store = route.NewRouter(config.Routing), config.Simulator.Engine.NewStore(config.Simulator.StoreBlocks)
	for i := range config.WorkerCount() {
		c.Join(config.Role(i))
	}
	if options.Dir != "" {
		c.logBreakdown = logs.Open[*schema.BreakdownRow](&c.logs, schema.BreakdownFile)
		if options.FullLogs {
			c.every(worker.SnapshotInterval, c.logSnapshots)
		}
	}
	if c.logs.Err() != nil {
		return nil, c.logs.Close()
	}
	return c, nil
}

// Open implements backend.Backend.
func (c *Cluster) Open(_ context.Context, options backend.Options) (backend.Info, error) {
	c.sessionTag = options.SessionTag
	if c.options.OnScrape != nil {
		c.every(c.options.ScrapeInterval, c.scrape)
	}
	return backend.Info{Endpoints: []string{Endpoint}, MaxContext: c.config.Simulator.MaxModelLen}, nil
}

// Close takes a last scrape, and reports whether the logs are whole.
func (c *Cluster) Close() error {
	if c.options.OnScrape != nil {
		c.scrape()
	}
	return c.logs.Close()
}

func (c *Cluster) now() time.Duration { return c.clock.Now().Sub(c.origin) }

func (c *Cluster) logSnapshots() {
	for _, s := range c.servers {
		for _, r := range s.ranks {
			r.LogSnapshot(c.now())
		}
	}
}

// every calls f now, and then at an interval for as long as the clock runs.
func (c *Cluster) every(interval time.Duration, f func()) {
	var timer *clock.Timer
	fire := func() {
		f()
		timer.Set(c.clock.Now().Add(interval))
	}
	timer = c.clock.NewTimer(fire)
	fire()
}
