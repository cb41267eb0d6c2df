package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/drive/proxy"
)

func newProxyCommand() *cobra.Command {
	var flags proxyFlags
	cmd := &cobra.Command{
		Use:   "proxy (--worker URL... | --prefill URL... --decode URL...)",
		Short: "Route requests over workers by a cache-aware policy",
		Long: `Serve the completions, chat, Messages and Responses APIs in front of several
workers, or of the prefill and decode workers of a disaggregated vLLM cluster, and record why
each request went where it did. Each data-parallel rank of a vLLM or SGLang server
is a worker of its own. The proxy's URL is the first line of standard output.

Policies:
  round_robin  in turn
  load_only    the worker with the fewest requests
  sticky       a session's first turn as load_only, later turns to the same worker
  linear       the fewest prompt tokens in flight, less --alpha times the cache hit
  lmetric      the lowest (pending prefill + new tokens) x requests
  unified      the session's worker while it has most of the prompt cached and
               is not overloaded; else lmetric

A session is named by the header X-Session-Id, or by an agent's own. The proxy
serves /health, /metrics, /breakdown, /worker_state and /worker_state/latest
itself, the last three to loopback only, and passes every other route through.
A key in $TURNLOAD_UPSTREAM_API_KEY is lent to callers that bring none.`,
		Example: `  turnload proxy --worker gpu1:8000 --worker gpu2:8000 --policy unified --log breakdown.jsonl
  turnload proxy --prefill gpu1:8000 gpu2:8000 --decode gpu3:8000 --connector nixl --prefill-routing session`,
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := flags.config(cmd, args)
			if err != nil {
				return usage(err)
			}
			return runProxy(cmd, &flags, config)
		},
	}
	flags.register(cmd)
	return cmd
}

func runProxy(cmd *cobra.Command, flags *proxyFlags, config proxy.Config) (err error) {
	ctx := flags.supervision.context(cmd)
	listener, err := flags.serving.open()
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
	config.Grace = flags.supervision.grace(config.Grace)
	config.Notify = func(message string) { fmt.Fprintln(cmd.ErrOrStderr(), "turnload proxy:", message) }

	fmt.Fprintln(cmd.OutOrStdout(), listener.URL())
	notices := flags.supervision.notices(cmd)
	fmt.Fprintln(notices, describeProxy(config))
	sayLent(notices, config.Key, slices.Concat(config.Workers, config.Prefill, config.Decode)...)
	defer context.AfterFunc(ctx, func() { sayStopping(notices, config.Grace) })()
	return failed(proxy.Serve(ctx, listener, config))
}

func describeProxy(config proxy.Config) string {
	if len(config.Workers) > 0 {
		return fmt.Sprintf("Routing by %s. Workers: %d.", config.Policy, len(config.Workers))
	}
	return fmt.Sprintf("Routing prefills by %s, with the %s connector. Workers: %d prefill, %d decode.",
		config.PrefillRouting, config.Connector, len(config.Prefill), len(config.Decode))
}
