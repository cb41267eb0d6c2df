package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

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

Policies:
` + describePolicies() + `
A session is named by the header X-Session-Id, or by an agent's own. The proxy
serves /health, /metrics, /breakdown, /worker_state and /worker_state/latest
itself, the last three to loopback only, and passes every other route through.
A key in $TURNLOAD_UPSTREAM_API_KEY is lent to callers that bring none.`,
		Example: `  turnload proxy --worker gpu1:8000 --worker gpu2:8000 --policy unified --log breakdown.jsonl
  turnload proxy --prefill gpu1:8000 gpu2:8000 --decode gpu3:8000 --connector nixl --prefill-routing session`,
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
		lines += fmt.Sprintf("  %-12s %s\n", name, route.PolicyName(name).Describe())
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
	if len(config.Workers) > 0 {
		return fmt.Sprintf("Routing by %s. Workers: %d.", config.Resolved().Policy, len(config.Workers))
	}
	return fmt.Sprintf("Routing prefills by %s, with the %s connector. Workers: %d prefill, %d decode.",
		config.PrefillRouting, config.Connector, len(config.Prefill), len(config.Decode))
}
