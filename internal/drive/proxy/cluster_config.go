package proxy

import (
	"cmp"

	clusterconfig "github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire/transport"
)

// NewConfig returns the proxy of a cluster whose workers are at urls, prefill before decode.
func NewConfig(c clusterconfig.Config, urls []string) (Config, error) {
	r := c.Routing
	config := DefaultConfig()
	config.Policy = cmp.Or(route.Policy(r.Policy), config.Policy)
	config.Alpha = r.Alpha
	config.OverloadFactor = cmp.Or(r.OverloadFactor, config.OverloadFactor)
	config.CountNewRequest = r.LMetricPlusOne
	config.BlockSize = cmp.Or(r.BlockSize, config.BlockSize)
	config.Connector = cmp.Or(Connector(r.Connector), config.Connector)
	config.PrefillRouting = cmp.Or(route.PrefillRouting(r.PrefillRouting), config.PrefillRouting)
	config.BootstrapPorts = []int{cmp.Or(r.BootstrapPort, DefaultBootstrapPort)}
	config.ShadowBlocks = r.ShadowBlocks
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
