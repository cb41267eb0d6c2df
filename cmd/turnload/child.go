package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/drive/sim"
	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/setup"
)

// anyLocalPort is where the servers of a run listen.
const anyLocalPort = "127.0.0.1:0"

// childBodyMemory keeps a run's own proxy from refusing the run's load, which would count against the workers.
const childBodyMemory = 64 << 30

// registerSupervised adds the hidden flag that has a server behave as a run's child does.
func registerSupervised(flags *pflag.FlagSet, supervised *bool) {
	flags.BoolVar(supervised, "supervised", false, "ignore Ctrl-C, say nothing, and stop when standard input closes")
	flags.Lookup("supervised").Hidden = true
}

// supervise returns the context whose end stops a server, and where that says what is no failure.
// A supervised server outlives Ctrl-C, so that its parent can finish its records, and
// stops when its standard input closes, so that it never outlives its parent.
func supervise(cmd *cobra.Command, supervised bool) (ctx context.Context, notices io.Writer) {
	if !supervised {
		return cmd.Context(), cmd.ErrOrStderr()
	}
	signal.Ignore(os.Interrupt)
	ctx, cancel := context.WithCancel(cmd.Context())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, cmd.InOrStdin()) // an error means the parent is gone, too
	}()
	return ctx, io.Discard
}

// newChildCommand returns the command by which a run starts its own cluster.
func newChildCommand() *cobra.Command {
	return &cobra.Command{
		Use:    run.ChildCommand,
		Short:  "Serve the cluster that standard input describes, until that input closes",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var spec run.ChildSpec
			input := json.NewDecoder(cmd.InOrStdin())
			if err := input.Decode(&spec); err != nil {
				return fmt.Errorf("reading the cluster's description: %w", err)
			}
			spec.Cluster.Routing.Seed = spec.Seed
			switch {
			case spec.Cluster.Simulator != nil:
				config := sim.Config{Config: spec.Cluster, Listen: anyLocalPort, LogDir: spec.LogDir, Proxy: proxy.Serving{BodyMemory: childBodyMemory}}
				config.Events = childEvents(cmd, spec.Plan, input)
				return runSim(cmd, config, nil, true)
			case spec.Cluster.Real != nil:
				return runChildProxy(cmd, spec)
			}
			return usagef("the cluster's description names no workers")
		},
	}
}

// childEvents learns from the rest of the input when the steady window starts. The command's own input then only tells when that has closed.
func childEvents(cmd *cobra.Command, plan cluster.Plan, input *json.Decoder) sim.Events {
	steady := make(chan time.Time, 1)
	rest, parent := io.Pipe()
	cmd.SetIn(rest)
	go func() {
		defer parent.Close()
		for start := new(time.Time); input.Decode(start) == nil; {
			steady <- time.Now().Add(time.Until(*start)) // on the monotonic clock
		}
	}()
	return sim.Events{Plan: plan, Steady: steady, OnChange: func(row schema.EventRow) {
		_ = json.NewEncoder(cmd.OutOrStdout()).Encode(run.ChildEvent{Row: &row}) // a parent that was killed is not there to read it
	}}
}

func runChildProxy(cmd *cobra.Command, spec run.ChildSpec) error {
	workers := spec.Cluster.Real
	config, err := proxy.NewConfig(spec.Cluster, workers.URLs)
	if err != nil {
		return err
	}
	config.BodyMemory = childBodyMemory
	config.TLS, err = setup.Trust{CACert: workers.CACert, Insecure: workers.Insecure}.ReadTLS()
	if err != nil {
		return err
	}
	flags := proxyFlags{config: config, listen: anyLocalPort, supervised: true}
	if spec.LogDir != "" {
		flags.log = filepath.Join(spec.LogDir, schema.BreakdownFile)
	}
	return runProxy(cmd, &flags)
}
