package proxy

import (
	clusterconfig "github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/wire/transport"
)

// NewConfig returns the proxy of a cluster whose workers are at urls, prefill before decode.
func NewConfig(c clusterconfig.Config, urls []string) (Config, error) {
	config := DefaultConfig()
	config.Config = c.Routing.Resolved()
	for i, url := range urls {
		endpoint, err := transport.ParseEndpoint(url)
		switch {
		case err != nil:
			return config, err
		case !c.Disaggregated():
			config.Workers = append(config.Workers, endpoint)
		case i < c.PrefillWorkers:
			config.Prefill = append(config.Prefill, endpoint)
		default:
			config.Decode = append(config.Decode, endpoint)
		}
	}
	return config, nil
}
