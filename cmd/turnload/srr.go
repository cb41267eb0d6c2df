package main

import (
	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/setup"
)

func newSRRCommand() *cobra.Command {
	load := newLoadCommand(setup.SRR)
	cmd := &cobra.Command{
		Use:   "srr --rate R",
		Short: "Start agent sessions at a steady rate",
		Long: `srr (session request rate) starts sessions as Poisson arrivals, whatever the server
does, and plays the turns of each in strict sequence. Sessions come from --trace,
or from a built-in agent workload. Without --endpoint the server is the built-in
simulator, and the figures are labelled simulated.`,
		Example: `  turnload srr --rate 2 --duration 15s
  turnload srr --rate 0.5 --duration 10m --trace sessions/ --endpoint http://127.0.0.1:8000 --slo-ttft 2s`,
		Args: cobra.NoArgs,
		RunE: load.run,
	}
	load.register(cmd)
	return cmd
}
