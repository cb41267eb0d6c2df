package proxy

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire/transport"
)

// A Config describes a proxy. It has either Workers, or Prefill and Decode.
type Config struct {
	route.Config
	Workers, Prefill, Decode []transport.Endpoint

	// BootstrapPorts are Mooncake's: one for each prefill worker, or one for all. With none, BootstrapPort is that of all.
	BootstrapPorts []int

	// Ranks is how many data-parallel ranks every worker has, or 0 to ask each.
	// With 1, the choice among a worker's ranks is left to it.
	Ranks int

	Serving

	// Log, if set, gets one row a request, as JSON Lines.
	Log io.Writer
	// Notify is told when a worker goes or returns, and of other trouble.
	Notify func(message string)

	// Tests shorten these.
	hangTime, transferTime time.Duration
}

// DefaultConfig returns the settings that hold unless a flag says otherwise, without workers.
func DefaultConfig() Config {
	return Config{Config: route.DefaultConfig(), Notify: func(string) {}, hangTime: defaultHangTime, transferTime: defaultTransferTime}
}

// NewConfig returns the proxy of a cluster whose workers are at urls, prefill before decode.
func NewConfig(c cluster.Config, urls []string) (Config, error) {
	config := DefaultConfig()
	config.Config = c.Routing
	for i, url := range urls {
		if err := config.AddWorkers(c.Role(i), url); err != nil {
			return config, err
		}
	}
	return config, nil
}

// endpoints returns the list of the workers of each role.
func (c *Config) endpoints() []*[]transport.Endpoint {
	return []*[]transport.Endpoint{route.Colocated: &c.Workers, route.Prefill: &c.Prefill, route.Decode: &c.Decode}
}

// AddWorkers adds the workers at some URLs, which commas separate.
func (c *Config) AddWorkers(role route.Role, list string) error {
	urls, err := transport.SplitURLs(list)
	if err != nil {
		return err
	}
	workers := c.endpoints()[role]
	for _, url := range urls {
		endpoint, err := transport.ParseEndpoint(url)
		if err != nil {
			return err
		}
		*workers = append(*workers, endpoint)
	}
	return nil
}

// Validate reports a Config that describes no cluster, in the words of the command's flags.
func (c *Config) Validate() error {
	disaggregated := c.disaggregated()
	switch {
	case len(c.Prefill) > 0 && c.Policy != "":
		return errors.New("--policy chooses among --worker URLs; a disaggregated cluster is routed by --prefill-routing and --decode-routing")
	case disaggregated == (len(c.Workers) > 0):
		return errors.New("give either --worker URL, or --prefill URL and --decode URL")
	case c.Ranks < 0 || c.Ranks > maxRanks:
		return fmt.Errorf("--data-parallel-size must be from 1 to %d, or 0 to ask each worker", maxRanks)
	case !disaggregated:
		return c.CheckOptions(false)
	case len(c.Prefill) == 0 || len(c.Decode) == 0:
		return errors.New("a disaggregated cluster needs both --prefill and --decode")
	case len(c.BootstrapPorts) > 1 && len(c.BootstrapPorts) != len(c.Prefill):
		return fmt.Errorf("there are %d bootstrap ports for %d prefill workers; give one for each, or one for all",
			len(c.BootstrapPorts), len(c.Prefill))
	}
	for _, port := range c.BootstrapPorts {
		if port < 1 || port > 65535 {
			return fmt.Errorf("the bootstrap port %d is not from 1 to 65535", port)
		}
	}
	return c.CheckOptions(true)
}

func (c *Config) disaggregated() bool { return len(c.Prefill)+len(c.Decode) > 0 }

func (c *Config) bootstrapPort(prefillWorker int) int {
	if len(c.BootstrapPorts) == 0 {
		return c.BootstrapPort
	}
	return c.BootstrapPorts[prefillWorker%len(c.BootstrapPorts)]
}
