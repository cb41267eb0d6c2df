package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/cluster/route"
	"github.com/turnload/turnload/internal/run"
	"github.com/turnload/turnload/internal/wire/transport"
)

// builtInWorkers is how many workers a run without --endpoint simulates.
const builtInWorkers = 4

// clusterFlags describe what a command starts if it has no --endpoint: the
// simulator, or the proxy before the user's own workers. They are the flags of
// 'turnload sim' and 'turnload proxy', passed on.
type clusterFlags struct {
	sim                      simFlags
	workers, prefill, decode []string
}

func (f *clusterFlags) register(set *pflag.FlagSet) {
	own := pflag.NewFlagSet("sim", pflag.ContinueOnError)
	own.SortFlags = false
	f.sim.register(own)
	f.sim.cluster.Workers = builtInWorkers
	own.Lookup("workers").DefValue = fmt.Sprint(builtInWorkers)
	own.Lookup("policy").Usage = "routing policy (default unified): " + route.PolicyNames
	shown := []string{
		"workers", "policy", "prefill-workers", "decode-workers", "connector", "prefill-routing",
		"max-model-len", "max-num-seqs", "max-num-batched-tokens", "num-gpu-blocks-override", "time-scale",
	}
	own.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "block-size" { // here that is the trace's
			flag.Hidden = !slices.Contains(shown, flag.Name)
			set.AddFlag(flag)
		}
	})
	set.StringArrayVar(&f.workers, "worker", nil, "put the proxy before the real worker at this `URL`, in place of the simulator; repeatable")
	set.StringArrayVar(&f.prefill, "prefill", nil, "the same for a prefill worker's `URL`")
	set.StringArrayVar(&f.decode, "decode", nil, "the same for a decode worker's `URL`")
}

// describe fills in the child process that a server needs, if any.
func (f *clusterFlags) describe(s *run.Server) error {
	var given, names []string
	f.sim.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			given, names = append(given, "--"+flag.Name+"="+flag.Value.String()), append(names, flag.Name)
		}
	})
	realWorkers := len(f.workers)+len(f.prefill)+len(f.decode) > 0
	switch {
	case len(s.Endpoints) > 0 && realWorkers:
		return errors.New("--endpoint sends to a server as it is; --worker, --prefill and --decode put a proxy before it. Give one or the other")
	case len(s.Endpoints) > 0 && len(names) > 0:
		return fmt.Errorf("--%s sets up the built-in simulator or proxy, which --endpoint replaces", names[0])
	case len(s.Endpoints) > 0:
		return nil
	case realWorkers:
		s.Proxy, s.PrefillWorkers = given, len(f.prefill)
		return f.describeProxy(s, names)
	}
	config, err := f.sim.config()
	if !config.Split() && !slices.Contains(names, "workers") {
		given = append(given, fmt.Sprint("--workers=", builtInWorkers))
	}
	if !config.Split() && config.Policy == "" {
		given = append(given, "--policy="+string(route.Unified))
	}
	s.Simulator, s.PrefillWorkers = given, config.PrefillWorkers
	s.Workers = config.WorkerCount()
	return err
}

func (f *clusterFlags) describeProxy(s *run.Server, given []string) error {
	allowed := []string{"policy"}
	if len(f.workers) == 0 {
		allowed = []string{"connector", "prefill-routing", "bootstrap-port"}
	}
	for _, name := range given {
		if !slices.Contains(allowed, name) {
			return fmt.Errorf("--%s does not apply to the workers given", name)
		}
	}
	if (len(f.prefill) > 0) != (len(f.decode) > 0) || (len(f.workers) > 0) == (len(f.prefill) > 0) {
		return errors.New("give either --worker, or both --prefill and --decode")
	}
	for i, urls := range [][]string{f.workers, f.prefill, f.decode} {
		name := []string{"--worker", "--prefill", "--decode"}[i]
		for _, url := range urls {
			endpoint, err := transport.ParseEndpoint(url)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			s.Redact = append(s.Redact, client.URLSecrets(endpoint)...) // the proxy relays what a worker echoes
			s.Proxy, s.ProxyWorkers = append(s.Proxy, name+"="+url), append(s.ProxyWorkers, url)
		}
	}
	_, err := f.sim.config() // it checks the names of the policy and the connector
	return err
}
