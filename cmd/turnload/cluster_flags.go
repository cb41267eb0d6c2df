package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire/transport"
)

// builtInWorkers is how many workers a run without --endpoint simulates.
const builtInWorkers = 4

// clusterFlags describe what a command starts if it has no --endpoint: the
// simulator, or the proxy before the user's own workers.
type clusterFlags struct {
	sim                      simFlags
	workers, prefill, decode []string
	engineBlockSize          *pflag.Flag
}

func (f *clusterFlags) register(set *pflag.FlagSet) {
	own := pflag.NewFlagSet("sim", pflag.ContinueOnError)
	own.SortFlags = false
	f.sim.register(own)
	f.sim.cluster.Workers = builtInWorkers
	own.Lookup("workers").DefValue = fmt.Sprint(builtInWorkers)
	own.Lookup("policy").Usage = "routing policy (default unified): " + route.PolicyNames()
	shown := []string{
		"workers", "data-parallel-size", "policy", "alpha", "overload-factor", "lmetric-plus-one", "prefill-workers", "decode-workers", "connector", "prefill-routing",
		"engine-profile", "max-model-len", "max-num-seqs", "max-num-batched-tokens", "num-gpu-blocks-override", "kv-offloading-size", "time-scale",
	}
	own.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "block-size" { // see settleBlockSize
			flag.Hidden = !slices.Contains(shown, flag.Name)
			set.AddFlag(flag)
		}
	})
	blockSize := own.Lookup("block-size")
	f.engineBlockSize = set.VarPF(blockSize.Value, "engine-block-size", "", "`tokens` in a KV block: vLLM's --block-size")
	set.StringArrayVar(&f.workers, "worker", nil, "put the proxy before the real worker at this `URL`, in place of the simulator; repeat the flag or list several")
	set.StringArrayVar(&f.prefill, "prefill", nil, "the same for a prefill worker's `URL`")
	set.StringArrayVar(&f.decode, "decode", nil, "the same for a decode worker's `URL`")
}

// describe fills in the cluster that a server needs started, if any.
func (f *clusterFlags) describe(s *run.Server, trust tlsFlags) (err error) {
	if f.engineBlockSize.Changed {
		f.sim.set.Lookup("block-size").Changed = true // the two share their value
	}
	var given []*pflag.Flag
	f.sim.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			given = append(given, flag)
		}
	})
	urls := slices.Concat(f.workers, f.prefill, f.decode)
	switch {
	case len(s.Endpoints) > 0 && len(urls) > 0:
		return errors.New("--endpoint sends to a server as it is; --worker, --prefill and --decode put a proxy before it. Give one or the other")
	case len(s.Endpoints) > 0 && len(given) > 0:
		return fmt.Errorf("--%s sets up the built-in simulator or proxy, which --endpoint replaces", given[0].Name)
	case len(s.Endpoints) > 0:
		return nil
	case len(urls) > 0:
		s.Cluster = &cluster.Config{
			Workers: len(f.workers), PrefillWorkers: len(f.prefill), DecodeWorkers: len(f.decode),
			Real: &cluster.Real{URLs: urls, CACert: trust.caCert, Insecure: trust.insecure},
		}
		err = f.describeProxy(s, given)
	default:
		s.Cluster = new(cluster.Config)
		*s.Cluster, err = f.sim.config()
		s.SimulatorFlags = f.spell(given, s.Cluster)
	}
	if !s.Cluster.Disaggregated() {
		s.Cluster.Routing.Policy = cmp.Or(s.Cluster.Routing.Policy, route.Unified)
	}
	return err
}

// spell returns the flags that give 'turnload sim' the cluster that a run simulates.
func (f *clusterFlags) spell(given []*pflag.Flag, c *cluster.Config) (words []string) {
	for _, flag := range given {
		words = append(words, "--"+flag.Name+"="+flag.Value.String())
	}
	if !c.Disaggregated() && !f.sim.set.Changed("workers") {
		words = append(words, fmt.Sprint("--workers=", builtInWorkers))
	}
	if !c.HasProxy() {
		words = append(words, "--policy="+string(route.Unified))
	}
	return words
}

func (f *clusterFlags) describeProxy(s *run.Server, given []*pflag.Flag) (err error) {
	allowed := []string{"policy"}
	if len(f.workers) == 0 {
		allowed = []string{"connector", "prefill-routing", "bootstrap-port"}
	}
	for _, flag := range given {
		if !slices.Contains(allowed, flag.Name) && !slices.Contains(proxySettings, flag.Name) {
			return fmt.Errorf("--%s does not apply to the workers given", flag.Name)
		}
	}
	if (len(f.prefill) > 0) != (len(f.decode) > 0) || (len(f.workers) > 0) == (len(f.prefill) > 0) {
		return errors.New("give either --worker, or both --prefill and --decode")
	}
	for i, urls := range [][]string{f.workers, f.prefill, f.decode} {
		for _, url := range urls {
			endpoint, err := transport.ParseEndpoint(url)
			if err != nil {
				return fmt.Errorf("%s: %w", []string{"--worker", "--prefill", "--decode"}[i], err)
			}
			s.Redact = append(s.Redact, client.URLSecrets(endpoint)...) // the proxy relays what a worker echoes
		}
	}
	s.Cluster.Routing, err = f.sim.routing.config()
	return err
}
