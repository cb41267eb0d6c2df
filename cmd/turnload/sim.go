package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/drive/sim"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/wire/serve"
)

func newSimCommand() *cobra.Command {
	s := setup.New(setup.Sim)
	var config sim.Config
	var supervised bool
	cmd := &cobra.Command{
		Use:   "sim",
		Short: "Serve simulated vLLM workers, for trying workloads and policies without GPUs",
		Long: `sim serves a model of vLLM's scheduler behind vLLM's HTTP API: continuous
batching, chunked prefill, a prefix cache and preemption. By default each worker
has roughly the speed and the KV pool of an 8B model on one H100; --model-config
and --gpu-type predict any other. Its figures are simulated: they compare
set-ups, and do not measure hardware.

It prints one URL a line: the proxy's first, if there is one, then the workers',
prefill before decode. It runs until it is interrupted.`,
		Example: `  turnload sim
  turnload sim --model-config Qwen/Qwen3-32B --gpu-type H200 --tensor-parallel-size 2
  turnload sim --workers 4 --policy working_set --log-dir logs
  turnload sim --prefill-workers 6 --decode-workers 2 --prefill-routing session
  turnload sim --fault joint-hit`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := s.Resolve(os.Getenv); err != nil {
				return usage(err)
			}
			config.Config = *s.Cluster
			return runSim(cmd, config, s.WorkerBasis(), supervised)
		},
	}
	set := cmd.Flags()
	set.StringVar(&config.Listen, "listen", "127.0.0.1:8000", "first address; the other servers take the next ports, or free ones for port 0")
	set.StringVar(&config.LogDir, "log-dir", "", "folder for step logs, KV snapshots and the proxy's breakdown")
	registerExposeState(set, &config.Proxy.ExposeState)
	addSetupFlags(set, &s)
	registerSupervised(set, &supervised)
	return cmd
}

func runSim(cmd *cobra.Command, config sim.Config, basis *worker.Basis, supervised bool) error {
	ctx, notices := supervise(cmd, supervised)
	config.Warn = func(err error) { fmt.Fprintln(cmd.ErrOrStderr(), "turnload sim:", err) }
	cluster, err := sim.Open(config)
	if errors.Is(err, serve.ErrAddress) {
		return usage(err)
	} else if err != nil {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), strings.Join(cluster.URLs(), "\n"))
	notes := log.New(notices, "", 0)
	describeSim(notes, &config, basis, cluster)
	report, err := cluster.Serve(ctx)
	notes.Printf("Simulated %s steps; 99%% ended within %.1f ms of their deadline.", units.Count(report.Steps), report.LatenessP99*1000)
	if supervised {
		_ = json.NewEncoder(cmd.OutOrStdout()).Encode(report) // a parent that was killed is not there to read it
	}
	return err
}

func describeSim(notes *log.Logger, c *sim.Config, basis *worker.Basis, cluster *sim.Cluster) {
	workers := fmt.Sprint(c.Workers)
	if c.Disaggregated() {
		workers = fmt.Sprintf("%d prefill and %d decode, over %s", c.PrefillWorkers, c.DecodeWorkers, c.Routing.Connector)
	}
	ranks := ""
	if c.Simulator.Ranks > 1 {
		ranks = fmt.Sprintf("%d ranks and ", c.Simulator.Ranks)
	}
	notes.Printf("Simulated workers: %s. Each has %sa context limit of %s.", workers, ranks, units.Count(c.Simulator.MaxModelLen))
	notes.Println(strings.Join(c.Simulator.Lines(cmp.Or(basis, new(c.Simulator.Basis()))), "\n"))
	if bootstraps := cluster.BootstrapURLs(); len(bootstraps) > 0 {
		notes.Println("Bootstrap servers:", strings.Join(bootstraps, " "))
	}
	if c.Simulator.Engine.Fault != "" {
		notes.Printf("The fault %s is switched on.", c.Simulator.Engine.Fault)
	}
	if c.HasProxy() {
		notes.Println("The first URL is the proxy's.")
	}
	notes.Printf("Try: turnload srr --rate 2 --duration 30s --endpoint %s    (Ctrl-C stops the simulator)", cluster.URLs()[0])
}
