package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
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

// fitFlags say what to fit, and what is known of it.
type fitFlags struct {
	server, known setup.Setup
	out           string
	duration      time.Duration
	where         []string
}

func newFitCommand() *cobra.Command {
	var f fitFlags
	cmd := &cobra.Command{
		Use:   "fit [RUN | TABLE.csv] -o PROFILE",
		Short: "Fit the simulator to one real worker, for predictions with --engine-profile",
		Long: `fit finds the simulator's settings for one worker, and checks them on load that it did not see.

  --endpoint URL   sends a designed load to an idle worker; this is the most exact
  RUN              uses the records of a run folder, which need not have ended
  TABLE.csv        uses published means: isl, osl, concurrency, ttft_ms and tpot_ms

Any flag of 'turnload sim' that describes a worker is a known fact, and goes into the profile unchanged.`,
		Example: `  turnload fit --endpoint gpu1:8000 -o h100.yaml
  turnload fit runs/first -o h100.yaml --max-num-batched-tokens 8192
  turnload fit published.csv --where model=llama-8b,tp=2 --num-gpu-blocks-override 60000 -o h100.yaml
  turnload srr --virtual --engine-profile h100.yaml --workers 64 --rate 0.5 --duration 8h`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}
	f.register(cmd.Flags())
	showHeadings(cmd)
	return cmd
}

func (f *fitFlags) register(set *pflag.FlagSet) {
	set.StringVarP(&f.out, "out", "o", "", "write the engine profile to this `file`, or - for standard output")
	set.StringSliceVar(&f.where, "where", nil, "take the table's rows that match `KEY=VALUE,...`; values for one key are alternatives")
	setHeading(set.Lookup("out"), "Files")
	setHeading(set.Lookup("where"), "Files")

	f.server, f.known = setup.New(setup.Fit), setup.New(setup.Worker)
	addSetupFlags(set, &f.server, "tools", "session-header", "echo-header", "worker-header")
	set.Lookup("endpoint").Usage = "`URL` of one idle worker"
	set.Lookup("scrape").Usage = "`URL` of its Prometheus metrics, if they are not at its own /metrics"
	set.DurationVar(&f.duration, "duration", 5*time.Minute, "about how long to send load")
	setHeading(set.Lookup("duration"), "Server")

	addSetupFlags(set, &f.known)
	shown := []string{"num-gpu-blocks-override", "block-size", "max-num-batched-tokens", "max-num-seqs", "async-scheduling", "kv-bytes-per-token"}
	for _, field := range setup.Worker.Fields() {
		flag := set.Lookup(setup.Worker.Flag(field))
		flag.Hidden = !slices.Contains(shown, flag.Name)
		setHeading(flag, "Known facts")
	}
}

func (f *fitFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.check(cmd.Flags(), args); err != nil {
		return usage(err)
	}
	var measured *fit.Measurement
	var err error
	switch {
	case len(args) == 0:
		measured, err = f.measure(cmd)
	case isFolder(args[0]):
		measured, err = unlessStopped(cmd.Context(), func() (*fit.Measurement, error) { return fit.FromRun(args[0]) })
		err = usage(err)
	default:
		measured, err = fit.FromTable(args[0], f.where)
		err = usage(err)
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Fitting %s.\n", measured.Source)
	result, err := unlessStopped(cmd.Context(), func() (*fit.Result, error) { return fit.Fit(cmd.Context(), measured, &f.known) })
	if cmd.Context().Err() != nil {
		return err
	} else if err != nil {
		return usage(err)
	}

	// What was measured is shown first, so that it outlives a file that cannot be written.
	table := cmd.OutOrStdout()
	if f.out == "-" {
		table = cmd.ErrOrStderr()
	}
	fitted := profile.Profile{Settings: result.Worker.ProfileSettings(), Fit: result.Fit}
	_, err = io.WriteString(table, describeFit(fitted))
	for _, note := range result.Notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "note:", note)
	}
	return errors.Join(err, files.Create(cmd.Context(), f.out, fitted.Write))
}

func (f *fitFlags) check(set *pflag.FlagSet, args []string) error {
	switch {
	case f.server.IsGiven("endpoint") == (len(args) > 0):
		return errors.New("give one of --endpoint URL, a run folder and a CSV table")
	case len(f.where) > 0 && (len(args) == 0 || isFolder(args[0])):
		return errors.New("--where is for a table")
	case f.out == "":
		return errors.New("give -o FILE for the engine profile")
	case isFolder(f.out) || !isFolder(filepath.Dir(f.out)):
		return fmt.Errorf("-o %s must name a file in a folder that exists", f.out)
	case len(args) > 0 && files.Same(args[0], f.out):
		return fmt.Errorf("-o %s would replace the table", f.out)
	case len(args) > 0 && (len(f.server.Given) > 0 || set.Changed("duration")):
		return fmt.Errorf("--%s is for a fit with --endpoint", append(f.server.Given, "duration")[0])
	}
	return errors.Join(inRange(set, "duration", f.duration, time.Second, 24*time.Hour), f.known.Resolve(os.Getenv))
}

func (f *fitFlags) measure(cmd *cobra.Command) (*fit.Measurement, error) {
	server := &f.server
	if err := server.Resolve(os.Getenv); err != nil {
		return nil, usage(err)
	}
	if len(server.Endpoints) > 1 || len(server.Scrape) > 1 {
		return nil, usagef("fit takes one worker: one --endpoint, and at most one --scrape")
	}
	connection, err := run.Connect(cmd.Context(), &server.Settings, "", cmd.ErrOrStderr())
	if err != nil {
		return nil, err
	}
	options := fit.WorkerOptions{
		Discovery: connection.Discovery,
		Metrics:   server.MetricsPages()[0],
		Duration:  f.duration,
		Progress:  func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), text) },
	}
	if f.known.IsGiven("num-gpu-blocks-override") {
		options.PoolTokens = f.known.Cluster.Simulator.Engine.PoolTokens()
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Measuring %s for about %v. It must have no other load.\n", connection.Endpoints[0], f.duration)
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
