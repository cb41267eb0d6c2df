package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/drive/sim"
	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/setup"
)

// anyLocalPort is where the servers of a run listen.
const anyLocalPort = "127.0.0.1:0"

// childBodyMemory keeps a run's own proxy from refusing the run's load, which would count against the workers.
const childBodyMemory = 64 << 30

// newChildCommand returns the command by which a run starts its own cluster.
func newChildCommand() *cobra.Command {
	return &cobra.Command{
		Use:    run.ChildCommand,
		Short:  "Serve the cluster that standard input describes, until that input closes",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var spec run.ChildSpec
			if err := json.NewDecoder(cmd.InOrStdin()).Decode(&spec); err != nil {
				return fmt.Errorf("reading the cluster's description: %w", err)
			}
			switch {
			case spec.Cluster.Simulator != nil:
				config := sim.Config{Config: spec.Cluster, Listen: anyLocalPort, LogDir: spec.LogDir, Proxy: proxy.Serving{BodyMemory: childBodyMemory}}
				return runSim(cmd, config, supervision{on: true})
			case spec.Cluster.Real != nil:
				return runChildProxy(cmd, spec)
			}
			return usagef("the cluster's description names no workers")
		},
	}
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
	flags := proxyFlags{serving: servingFlags{listen: anyLocalPort}, supervision: supervision{on: true}}
	if spec.LogDir != "" {
		flags.log = filepath.Join(spec.LogDir, folder.BreakdownFile)
	}
	return runProxy(cmd, &flags, config)
}
