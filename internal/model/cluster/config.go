// Package cluster describes the servers that turnload can start: simulated
// workers, or the proxy before the user's own. The packages below it are
// those servers and their parts.
package cluster

import (
	"slices"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
)

// A Config describes a cluster: either Workers, or PrefillWorkers and
// DecodeWorkers. It is kept in run.json, so its keys are part of that format.
type Config struct {
	Workers        int `json:"workers"`
	PrefillWorkers int `json:"prefill_workers"`
	DecodeWorkers  int `json:"decode_workers"`

	Routing route.Config `json:"routing"`

	// Exactly one of these is set.
	Simulator *worker.Config `json:"simulator,omitempty"`
	Real      *Real          `json:"real,omitempty"`
}

// Real names the user's own workers.
type Real struct {
	// URLs lists prefill before decode. They may hold credentials; see Config.MapURLs.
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

// MapURLs returns a copy of c in which each real worker's URL has passed
// through rewrite, so that it can be written down without its credentials.
func (c Config) MapURLs(rewrite func(url string) string) *Config {
	if c.Real != nil {
		c.Real = new(*c.Real)
		c.Real.URLs = slices.Clone(c.Real.URLs)
		for i, url := range c.Real.URLs {
			c.Real.URLs[i] = rewrite(url)
		}
	}
	return &c
}
