package sim

import (
	"context"
	"errors"

	"github.com/turnload/turnload/internal/drive/proxy"
)

// serveProxy runs the real proxy in front of the workers, over real connections.
func (c *Cluster) serveProxy(ctx context.Context) error {
	config, err := proxy.NewConfig(c.config.Config, c.URLs()[1:])
	if err != nil {
		return err
	}
	config.Serving = c.config.Proxy
	config.Notify = func(message string) { c.config.Warn(errors.New(message)) }
	config.Log = c.breakdown
	for _, listener := range c.bootstraps {
		config.BootstrapPorts = append(config.BootstrapPorts, listener.Port())
	}
	return proxy.Serve(ctx, c.listeners[0], config)
}
