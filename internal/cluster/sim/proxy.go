package sim

import (
	"context"
	"errors"

	"github.com/turnload/turnload/internal/cluster/proxy"
	"github.com/turnload/turnload/internal/cluster/route"
	"github.com/turnload/turnload/internal/wire/transport"
)

// serveProxy runs the real proxy before the workers, over real connections.
func (c *Cluster) serveProxy(ctx context.Context) error {
	config := proxy.Config{
		Rules: route.Defaults(c.config.Policy), Connector: c.config.Connector, PrefillRouting: c.config.PrefillRouting,
		ShadowBlocks: max(1, c.config.Engine.PoolTokens()/proxy.DefaultBlockSize),
		Notify:       func(message string) { c.config.Warn(errors.New(message)) },
	}
	if c.breakdown != nil {
		config.Log = c.breakdown
	}
	for i, a := range c.apis {
		workers := &config.Workers
		if i < c.config.PrefillWorkers {
			workers = &config.Prefill
		} else if c.config.Split() {
			workers = &config.Decode
		}
		endpoint, err := transport.ParseEndpoint(a.listener.URL())
		if err != nil {
			return err
		}
		*workers = append(*workers, endpoint)
		if a.bootstrap != nil {
			config.BootstrapPorts = append(config.BootstrapPorts, a.bootstrap.Port())
		}
	}
	return proxy.Serve(ctx, c.listeners[0], config)
}
