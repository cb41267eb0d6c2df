package proxy

import (
	"cmp"

	clusterconfig "github.com/turnload/turnload/internal/cluster"
	"github.com/turnload/turnload/internal/cluster/route"
	"github.com/turnload/turnload/internal/wire/transport"
)

// NewConfig returns the proxy of a cluster whose workers are at urls, prefill before decode.
func NewConfig(c clusterconfig.Config, urls []string) (Config, error) {
	r := c.Routing
	config := Config{
		Rules:          route.Rules{Policy: route.Policy(r.Policy), Alpha: r.Alpha, OverloadFactor: r.OverloadFactor, CountNewRequest: r.LMetricPlusOne},
		Connector:      Connector(r.Connector),
		PrefillRouting: PrefillRouting(r.PrefillRouting),
		BootstrapPorts: []int{cmp.Or(r.BootstrapPort, DefaultBootstrapPort)},
		BlockSize:      cmp.Or(r.BlockSize, DefaultBlockSize),
	}
	if c.Simulator != nil {
		config.ShadowBlocks = max(1, c.Simulator.Engine.PoolTokens()/config.BlockSize)
	}
	for i, url := range urls {
		endpoint, err := transport.ParseEndpoint(url)
		switch {
		case err != nil:
			return config, err
		case !c.Split():
			config.Workers = append(config.Workers, endpoint)
		case i < c.PrefillWorkers:
			config.Prefill = append(config.Prefill, endpoint)
		default:
			config.Decode = append(config.Decode, endpoint)
		}
	}
	return config, nil
}
