package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

type proxyFlags struct {
	log         string
	routing     setup.Setup
	settings    proxy.Config // all but the routing
	lists       []urlList
	serving     servingFlags
	supervision supervision
}

// A urlList is one use of --worker, --prefill or --decode. The arguments that
// follow it, from firstArg up to the next list's, are URLs of the same kind.
type urlList struct {
	flag, first string
	firstArg    int
	into        *[]transport.Endpoint
}

func (f *proxyFlags) register(cmd *cobra.Command) {
	flags, s := cmd.Flags(), &f.settings
	flags.SortFlags = false
	list := func(name string, into *[]transport.Endpoint, help string) {
		flags.Func(name, help+"; repeat the flag or list several", func(url string) error {
			f.lists = append(f.lists, urlList{name, url, flags.NArg(), into})
			return nil
		})
	}
	*s = proxy.DefaultConfig()
	flags.StringVar(&f.log, "log", "", "append one JSON line a request to `FILE`")
	list("worker", &s.Workers, "a worker's `URL`")
	list("prefill", &s.Prefill, "a prefill worker's `URL`")
	list("decode", &s.Decode, "a decode worker's `URL`")
	f.routing = setup.New(setup.Proxy)
	addSetupFlags(flags, &f.routing, "bootstrap-port")
	flags.IntSliceVar(&s.BootstrapPorts, "bootstrap-port", []int{s.BootstrapPort}, "mooncake: the bootstrap `PORT` of each prefill worker, or one for all")
	flags.IntVar(&s.Ranks, "data-parallel-size", 0, "the ranks of every worker; 1 leaves the choice of rank to the worker (default: ask each)")
	f.serving.register(cmd, "127.0.0.1:9300", serve.DefaultMaxBody)
	f.supervision.register(cmd)
	for _, name := range []string{"prefill", "connector", "prefill-routing", "bootstrap-port"} {
		cmd.MarkFlagsMutuallyExclusive("worker", name)
	}
}

func (f *proxyFlags) config(cmd *cobra.Command, args []string) (proxy.Config, error) {
	if err := f.readURLs(args); err != nil {
		return proxy.Config{}, err
	}
	c := f.settings
	err := f.routing.Resolve(os.Getenv)
	if err != nil {
		return c, err
	}
	c.Config = f.routing.Cluster.Routing.Resolved()
	c.Serving, err = f.serving.parse(cmd.Flags())
	if err != nil {
		return c, err
	}
	if len(c.Prefill) > 0 && cmd.Flags().Changed("policy") {
		return c, errors.New("--policy chooses among --worker URLs; a disaggregated cluster is routed by --prefill-routing")
	}
	return c, c.Validate()
}

func (f *proxyFlags) readURLs(args []string) error {
	if len(args) > 0 && (len(f.lists) == 0 || f.lists[0].firstArg > 0) {
		return errors.New("a URL must follow --worker, --prefill or --decode")
	}
	for i, list := range f.lists {
		end := len(args)
		if i+1 < len(f.lists) {
			end = f.lists[i+1].firstArg
		}
		for _, arg := range append([]string{list.first}, args[list.firstArg:end]...) {
			if err := list.add(arg); err != nil {
				return fmt.Errorf("--%s: %w", list.flag, err)
			}
		}
	}
	return nil
}

func (l urlList) add(arg string) error {
	urls, err := transport.SplitURLs(arg)
	if err != nil {
		return err
	}
	for _, url := range urls {
		endpoint, err := transport.ParseEndpoint(url)
		if err != nil {
			return err
		}
		*l.into = append(*l.into, endpoint)
	}
	return nil
}
