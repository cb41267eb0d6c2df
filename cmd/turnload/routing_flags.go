package main

import (
	"errors"
	"fmt"
	"math"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
)

// proxySettings names the flags that any proxy takes, whatever its workers.
var proxySettings = []string{"alpha", "overload-factor", "lmetric-plus-one", "shadow-block-size", "shadow-blocks"}

// routingFlags set up the proxy that 'turnload sim' or a run starts.
type routingFlags struct {
	set   *pflag.FlagSet
	given route.Config
}

func (f *routingFlags) register(set *pflag.FlagSet) {
	f.set, f.given = set, route.DefaultConfig()
	r := &f.given
	set.StringVar((*string)(&r.Policy), "policy", "", "put the proxy before the workers: "+route.PolicyNames())
	registerPolicySettings(set, r)
	set.IntVar(&r.BlockSize, "shadow-block-size", 0, "tokens in a block of the proxy's shadow cache (default 512; a run divides that by --shrink)")
	set.IntVar(&r.ShadowBlocks, "shadow-blocks", 0, "blocks that the proxy takes a worker to keep cached (default: what its pool or host memory holds)")
	set.StringVar((*string)(&r.Connector), "connector", string(route.NIXL), "KV transfer protocol of a split cluster: nixl or mooncake")
	set.StringVar((*string)(&r.PrefillRouting), "prefill-routing", string(route.InTurn), "choice of the prefill worker: rr or session")
	set.IntVar(&r.BootstrapPort, "bootstrap-port", route.DefaultConfig().BootstrapPort, "mooncake bootstrap port of the first prefill worker")
}

// config validates the flags, and returns the settings in their usual spelling.
func (f *routingFlags) config() (route.Config, error) {
	r := f.given
	var err error
	if r.Policy != "" {
		err = r.Policy.Set(string(r.Policy))
	}
	err = errors.Join(err,
		inRange(f.set, "shadow-block-size", r.BlockSize, 1, longestContext),
		inRange(f.set, "shadow-blocks", r.ShadowBlocks, 1, mostBlocks),
		inRange(f.set, "bootstrap-port", r.BootstrapPort, 1, math.MaxUint16),
		simChoice("connector", string(r.Connector), &r.Connector, route.NIXL, route.Mooncake),
		simChoice("prefill-routing", string(r.PrefillRouting), &r.PrefillRouting, route.InTurn, route.BySession),
	)
	if err != nil {
		return r, err
	}
	return r, r.Resolved().Validate()
}

// checkUnused refuses the proxy's settings for a cluster that has no proxy.
func (f *routingFlags) checkUnused() error {
	for _, name := range proxySettings {
		if f.set.Changed(name) {
			return fmt.Errorf("--%s sets up the proxy, which --policy starts", name)
		}
	}
	return nil
}

// shrinkShadowBlock keeps the proxy's blocks in proportion to prompts that are
// divided by shrink. Short prompts in long blocks would look mostly uncached.
func shrinkShadowBlock(c *cluster.Config, shrink int) {
	if c != nil && c.Routing.BlockSize == 0 {
		c.Routing.BlockSize = max(1, route.DefaultBlockSize/max(1, shrink))
	}
}
