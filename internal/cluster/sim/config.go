package sim

import (
	"github.com/turnload/turnload/internal/cluster/engine"
	"github.com/turnload/turnload/internal/cluster/proxy"
	"github.com/turnload/turnload/internal/cluster/route"
)

// Config describes a cluster: either Workers, or PrefillWorkers and DecodeWorkers.
type Config struct {
	Workers int
	// Policy, if set, puts the proxy in front of the Workers.
	Policy route.Policy

	PrefillWorkers, DecodeWorkers int
	Connector                     proxy.Connector
	PrefillRouting                proxy.PrefillRouting
	// BootstrapPort is the first mooncake prefill worker's.
	BootstrapPort int

	Model       string
	MaxModelLen int // no more than an engine's pool holds
	Engine      engine.Config
	StoreBlocks int // the size of the external store, or 0 for none

	// Listen is the first server's address. The others take the ports that
	// follow, or free ones if its port is 0.
	Listen string
	LogDir string
	// Warn hears of failures that do not stop the cluster. It may be called concurrently.
	Warn func(error)
}

// Split reports whether prefill and decode run on separate workers.
func (c *Config) Split() bool { return c.PrefillWorkers > 0 }

// WorkerCount returns the number of engines.
func (c *Config) WorkerCount() int { return c.Workers + c.PrefillWorkers + c.DecodeWorkers }

// HasProxy reports whether the first URL is the proxy's.
func (c *Config) HasProxy() bool { return c.Policy != "" || c.Split() }
