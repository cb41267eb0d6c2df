// Package cluster describes the servers that turnload can start: simulated
// workers, or the proxy before the user's own.
package cluster

import (
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
)

// A Config describes a cluster: either Workers, or PrefillWorkers and
// DecodeWorkers. It is kept in run.json, so its keys are part of that format.
type Config struct {
	Workers        int `json:"workers" flag:"workers" range:"1..256" help:"number of simulated workers"`
	PrefillWorkers int `json:"prefill_workers" flag:"prefill-workers" range:"1..256" help:"number of prefill workers in a disaggregated cluster"`
	DecodeWorkers  int `json:"decode_workers" flag:"decode-workers" range:"1..256" help:"number of decode workers in a disaggregated cluster"`

	Routing route.Config `json:"routing" part:"routing"`

	// Exactly one of these is set.
	Simulator *worker.Config `json:"simulator,omitempty" part:"worker"`
	Real      *Real          `json:"real,omitempty"`
}

// MaxWorkers bounds each kind of simulated worker.
const MaxWorkers = 256

// DefaultConfig returns the simulator of a run that is given no server.
func DefaultConfig() Config {
	return Config{Workers: 4, Routing: route.DefaultConfig(), Simulator: new(worker.DefaultConfig())}
}

// Real names the user's own workers.
type Real struct {
	// URLs lists prefill before decode. They may hold credentials.
	URLs     []string `json:"urls"`
	CACert   string   `json:"ca_cert,omitempty"`
	Insecure bool     `json:"insecure,omitempty"`
}

// Disaggregated reports whether prefill and decode run on separate workers.
func (c *Config) Disaggregated() bool { return c.PrefillWorkers > 0 }

// WorkerCount returns the number of workers, each of which has a URL.
func (c *Config) WorkerCount() int { return c.Workers + c.PrefillWorkers + c.DecodeWorkers }

// Role returns that of the worker with an index, counting prefill before decode.
func (c *Config) Role(index int) route.Role {
	switch {
	case !c.Disaggregated():
		return route.Colocated
	case index < c.PrefillWorkers:
		return route.Prefill
	}
	return route.Decode
}

// HasProxy reports whether the proxy stands before the workers.
func (c *Config) HasProxy() bool { return c.Routing.Policy != "" || c.Disaggregated() }

// Clone returns a copy whose settings can be changed, or nil for nil.
func (c *Config) Clone() *Config {
	if c == nil {
		return nil
	}
	clone := *c
	if c.Simulator != nil {
		clone.Simulator = new(*c.Simulator)
	}
	return &clone
}
