package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/wire/serve"
)

type proxyFlags struct {
	config      proxy.Config // resolve adds the routing and the workers
	routing     setup.Setup
	lists       []urlList
	listen, log string
	supervised  bool
}

// A urlList is one use of --worker, --prefill or --decode. The arguments that
// follow it, from firstArg up to the next list's, are URLs of the same role.
type urlList struct {
	flag, first string
	firstArg    int
	role        route.Role
}

func (f *proxyFlags) register(cmd *cobra.Command) {
	f.config, f.routing = proxy.DefaultConfig(), setup.New(setup.Proxy)
	flags, c := cmd.Flags(), &f.config
	list := func(name string, role route.Role, help string) {
		flags.Func(name, help+"; repeat the flag or list several", func(url string) error {
			f.lists = append(f.lists, urlList{name, url, flags.NArg(), role})
			return nil
		})
	}
	flags.StringVar(&f.log, "log", "", "append one JSON line a request to `FILE`")
	list("worker", route.Colocated, "a worker's `URL`")
	list("prefill", route.Prefill, "a prefill worker's `URL`")
	list("decode", route.Decode, "a decode worker's `URL`")
	addSetupFlags(flags, &f.routing, "bootstrap-port")
	flags.IntSliceVar(&c.BootstrapPorts, "bootstrap-port", []int{c.BootstrapPort}, "mooncake: the bootstrap `PORT` of each prefill worker, or one for all")
	flags.IntVar(&c.Ranks, "data-parallel-size", 0, "the ranks of every worker; 1 leaves the choice of rank to the worker (default: ask each)")
	flags.StringVar(&f.listen, "listen", "127.0.0.1:9300", listenHelp)
	registerServing(flags, &c.Serving, serve.DefaultMaxBody)
	registerSupervised(flags, &f.supervised)
	for _, name := range []string{"prefill", "connector", "prefill-routing", "bootstrap-port"} {
		cmd.MarkFlagsMutuallyExclusive("worker", name)
	}
}

func (f *proxyFlags) resolve(args []string) error {
	err := cmp.Or(f.addWorkers(args), f.routing.Resolve(os.Getenv), f.config.Resolve(os.Getenv))
	f.config.Config = f.routing.Cluster.Routing
	return cmp.Or(err, f.config.Validate())
}

func (f *proxyFlags) addWorkers(args []string) error {
	if len(args) > 0 && (len(f.lists) == 0 || f.lists[0].firstArg > 0) {
		return errors.New("a URL must follow --worker, --prefill or --decode")
	}
	for i, list := range f.lists {
		end := len(args)
		if i+1 < len(f.lists) {
			end = f.lists[i+1].firstArg
		}
		for _, urls := range append([]string{list.first}, args[list.firstArg:end]...) {
			if err := f.config.AddWorkers(list.role, urls); err != nil {
				return fmt.Errorf("--%s: %w", list.flag, err)
			}
		}
	}
	return nil
}
