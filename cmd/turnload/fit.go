package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/experiment/fit"
	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/setup/profile"
	"github.com/turnload/turnload/internal/units"
)

func newFitCommand() *cobra.Command {
	var o fit.Options
	cmd := &cobra.Command{
		Use:   "fit [RUN | RECORDING | TABLE.csv | RESULT.json...] -o PROFILE",
		Short: "Fit the simulator to one real worker, for predictions with --engine-profile",
		Long: `fit finds the simulator's settings for one worker, and checks them on load that it did not see.

  --endpoint URL   sends a designed load to an idle worker; this is the most exact
  RUN              uses the records of a run folder, which need not have ended
  RECORDING        uses the real traffic that 'turnload record' saw in front of one worker
  TABLE.csv        uses published means: isl, osl, concurrency, ttft_ms and tpot_ms
  RESULT.json...   uses the files that 'vllm bench serve --save-result' wrote, or a folder of them

With --model-config and --gpu-type, it starts from the prediction for that worker and corrects it. A cost
that the measurements cannot tell then stays as predicted. Give them unless you measure long prompts.

Any flag of 'turnload sim' that describes a worker is a known fact, and goes into the profile unchanged.`,
		Example: `  turnload fit --endpoint gpu1:8000 -o h100.yaml
  turnload fit results/ --model-config config.json --gpu-type H200 --tensor-parallel-size 8 -o h200.yaml
  turnload fit runs/first -o h100.yaml --max-num-batched-tokens 8192
  turnload fit traffic.jsonl --from 2026-12-22T09:00 -o h100.yaml
  turnload fit published.csv --where model=llama-8b,tp=2 --num-gpu-blocks-override 60000 -o h100.yaml
  turnload srr --virtual --engine-profile h100.yaml --workers 64 --rate 0.5 --duration 8h`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Inputs, o.DurationGiven = args, cmd.Flags().Changed("duration")
			if err := o.Resolve(os.Getenv); err != nil {
				return usage(err)
			}
			return runFit(cmd, &o)
		},
	}
	registerFit(cmd.Flags(), &o)
	showHeadings(cmd)
	return cmd
}

func registerFit(set *pflag.FlagSet, o *fit.Options) {
	set.StringVarP(&o.Out, "out", "o", "", "write the engine profile to this `file`, or - for standard output")
	set.StringSliceVar(&o.Where, "where", nil, "take the rows or results that match `KEY=VALUE,...`; values for one key are alternatives")
	setHeading(set.Lookup("out"), "Files")
	setHeading(set.Lookup("where"), "Files")

	o.Traffic = setup.New(setup.Report)
	ofTraffic := pflag.NewFlagSet("", pflag.ContinueOnError)
	addSetupFlags(ofTraffic, &o.Traffic)
	for _, name := range []string{"from", "to", "only-model", "skip-bad-rows"} {
		set.AddFlag(ofTraffic.Lookup(name))
		setHeading(set.Lookup(name), "A recording or a log")
	}

	o.Server, o.Known = setup.New(setup.Fit), setup.New(setup.Worker)
	addSetupFlags(set, &o.Server, "tools", "session-header", "echo-header", "worker-header")
	set.Lookup("endpoint").Usage = "`URL` of one idle worker"
	set.Lookup("scrape").Usage = "`URL` of its Prometheus metrics, if they are not at its own /metrics"
	set.DurationVar(&o.Duration, "duration", 5*time.Minute, "about how long to send load")
	setHeading(set.Lookup("duration"), "Server")

	addSetupFlags(set, &o.Known)
	shown := []string{
		"model-config", "gpu-type", "tensor-parallel-size", "data-parallel-size", "enable-expert-parallel", "quantization", "kv-cache-dtype",
		"gpu-memory-utilization", "engine", "num-speculative-tokens", "accepted-tokens",
		"num-gpu-blocks-override", "block-size", "max-num-batched-tokens", "max-num-seqs", "long-prefill-token-threshold", "async-scheduling", "kv-bytes-per-token",
	}
	for _, field := range setup.Worker.Fields() {
		flag := set.Lookup(setup.Worker.Flag(field))
		flag.Hidden = !slices.Contains(shown, flag.Name)
		setHeading(flag, "Known facts")
	}
}

func runFit(cmd *cobra.Command, o *fit.Options) error {
	measured, err := measure(cmd, o)
	if err != nil {
		return err
	}
	learned, err := unlessStopped(cmd.Context(), func() ([]string, error) { return o.Learn(measured, os.Getenv) })
	if err != nil {
		return usage(err)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Fitting %s.\n", measured.Source)
	result, err := unlessStopped(cmd.Context(), func() (*fit.Result, error) { return fit.Fit(cmd.Context(), measured, &o.Known) })
	if cmd.Context().Err() != nil {
		return err
	} else if err != nil {
		return usage(err)
	}

	// What was measured is shown first, so that it outlives a file that cannot be written.
	table := cmd.OutOrStdout()
	if o.Out == "-" {
		table = cmd.ErrOrStderr()
	}
	fitted := result.Worker.Profile(result.Fit)
	_, err = io.WriteString(table, describeFit(fitted))
	for _, note := range slices.Concat(learned, result.Notes) {
		fmt.Fprintln(cmd.ErrOrStderr(), "note:", note)
	}
	return errors.Join(err, files.Create(cmd.Context(), o.Out, fitted.Write))
}

func measure(cmd *cobra.Command, o *fit.Options) (*fit.Measurement, error) {
	if len(o.Inputs) > 0 {
		measured, err := unlessStopped(cmd.Context(), func() (*fit.Measurement, error) { return o.ReadInput(cmd.Context()) })
		return measured, usage(err)
	}
	connection, err := run.Connect(cmd.Context(), &o.Server.Settings, "", cmd.ErrOrStderr())
	if err != nil {
		return nil, err
	}
	options := fit.WorkerOptions{
		Discovery: connection.Discovery,
		Metrics:   o.Server.MetricsPages()[0],
		Duration:  o.Duration,
		Progress:  func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), text) },
	}
	if o.Known.IsGiven("num-gpu-blocks-override") {
		options.PoolTokens = o.Known.Cluster.Simulator.Engine.PoolTokens()
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Measuring %s for about %v. It must have no other load.\n", connection.Endpoints[0], o.Duration)
	for _, note := range connection.Notes {
		fmt.Fprintf(cmd.ErrOrStderr(), "Note: %s.\n", note)
	}
	return fit.FromWorker(cmd.Context(), options)
}

func describeFit(p profile.Profile) string {
	table := units.Table{Columns: []units.Column{{Gap: 2, Text: true}, {Gap: 2, Text: true}}}
	for _, name := range slices.Sorted(maps.Keys(p.Settings)) {
		table.Add("--"+name, p.Settings[name])
	}
	return fmt.Sprintf("%s\nMeasured  prompts of up to %s tokens, and up to %s at once\nError     TTFT %s, TPOT %s: %s\n",
		table.String(), units.Count(p.Measured.MaxPrompt), units.Counted(p.Measured.MaxRunning, "request"),
		units.Maybe(units.Percent, p.Error.TTFT), units.Maybe(units.Percent, p.Error.TPOT), p.Error.Method)
}
