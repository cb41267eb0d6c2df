package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/wire/serve"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/model/route"
)

func newProxyCommand() *cobra.Command {
	var flags proxyFlags
	cmd := &cobra.Command{
		Use:   "proxy (--worker URL... | --prefill URL... --decode URL...)",
		Short: "Route requests over workers by a cache-aware policy",
		Long: `Serve the completions, chat, Messages and Responses APIs in front of several
workers, colocated or disaggregated, and record why each request went where it
did. Each data-parallel rank of a vLLM or SGLang server is a worker of its own.
The proxy's URL is the first line of standard output.

Policies, and the defaults of their options (--policy-option NAME=VALUE):
` + describePolicies() + `
Some options bring others, as cache_aware's router does; see docs/policies.md.
A disaggregated cluster takes one for each side, or rr (in turn) or session (by
its hash). An option holds for both, unless it starts with prefill. or decode.

A session is named by the header X-Session-Id, or by an agent's own. The proxy
serves /health, /metrics, /breakdown, /worker_state and /worker_state/latest
itself, the last three to loopback only, and passes every other route through.
A key in $TURNLOAD_UPSTREAM_API_KEY is used for callers that send none.`,
		Example: `  turnload proxy --worker gpu1:8000 --worker gpu2:8000 --log breakdown.jsonl
  turnload proxy --prefill gpu1:8000 gpu2:8000 --decode gpu3:8000 --connector nixl --prefill-routing working_set`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flags.resolve(args); err != nil {
				return usage(err)
			}
			return runProxy(cmd, &flags)
		},
	}
	flags.register(cmd)
	return cmd
}

func describePolicies() (lines string) {
	for _, name := range route.DefaultPolicy.Choices() {
		policy := route.PolicyName(name)
		lines += fmt.Sprintf("  %-15s %s\n", name, policy.Describe())
		for _, option := range policy.Options() {
			lines += fmt.Sprintf("      %-40s %s\n", option.Name+"="+option.Default, option.Help)
		}
	}
	return lines
}

func runProxy(cmd *cobra.Command, flags *proxyFlags) (err error) {
	config := flags.config
	ctx, notices := supervise(cmd, flags.supervised)
	listener, err := takePort(flags.listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	if flags.log != "" {
		log, openErr := os.OpenFile(flags.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600) // it names every client's session
		if openErr != nil {
			return usagef("--log: %w", openErr)
		}
		defer func() { err = errors.Join(err, log.Close()) }()
		config.Log = log
	}
	if flags.supervised {
		config.Grace = 0 // its parent is done by then
	}
	config.Notify = func(message string) { fmt.Fprintln(cmd.ErrOrStderr(), "turnload proxy:", message) }

	fmt.Fprintln(cmd.OutOrStdout(), listener.URL())
	fmt.Fprintln(notices, describeProxy(config))
	sayLent(notices, config.Key, slices.Concat(config.Workers, config.Prefill, config.Decode)...)
	defer sayWhenStopping(ctx, notices, config.Grace)()
	return failed(proxy.New(config, listener).Serve(ctx))
}

func describeProxy(config proxy.Config) string {
	routing, options := config.Resolved(), ""
	if len(routing.Options) > 0 {
		options = " (" + strings.Join(routing.Options, ", ") + ")"
	}
	if len(config.Workers) > 0 {
		return fmt.Sprintf("Routing by %s%s. Workers: %d.", routing.Policy, options, len(config.Workers))
	}
	return fmt.Sprintf("Routing prefills by %s and decodes by %s%s, with the %s connector. Workers: %d prefill, %d decode.",
		routing.PrefillRouting, routing.DecodeRouting, options, config.Connector, len(config.Prefill), len(config.Decode))
}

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
		_ = flags.SetAnnotation(name, repeatable, nil) // the flag exists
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
	for _, name := range []string{"prefill", "connector", "prefill-routing", "decode-routing", "bootstrap-port"} {
		cmd.MarkFlagsMutuallyExclusive("worker", name)
	}
}

func (f *proxyFlags) resolve(args []string) error {
	workersErr := f.addWorkers(args)
	if len(f.config.Prefill) > 0 {
		f.routing.Give("prefill-routing") // or the set-up, which has no URLs, would take the workers for colocated
	}
	err := cmp.Or(workersErr, f.routing.Resolve(os.Getenv), f.config.Resolve(os.Getenv))
	routing, eventsErr := f.routing.Cluster.Routing.WithoutEvents(len(f.config.Prefill) > 0)
	f.config.Config = routing
	return cmp.Or(err, eventsErr, f.config.Validate())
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
