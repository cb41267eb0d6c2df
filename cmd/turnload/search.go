package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/experiment/search"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/report"
)

func newSearchCommand() *cobra.Command {
	flags := searchFlags{tolerance: 0.1}
	cmd := &cobra.Command{
		Use:   "search --slo-ttft D",
		Short: "Find the load that a cluster holds, or the workers that a load needs",
		Long: `search makes one warm-started run after another, each with its own folder and salt
and after the server has gone idle. It doubles the load until a trial fails, and
then closes in on the edge. A trial passes if it meets the targets and is steady;
without an SLO, 90% of its requests must also succeed. The result is one estimate
to plan on for the long run, and a 90% interval, from all trials together.`,
		Example: `  turnload search --slo-ttft 500ms --slo-tpot 30ms --workers 1 --min-rate 1 --duration 30s
  turnload search --trace sessions/ --endpoint http://127.0.0.1:9300 --slo-ttft 5s --duration 10m --budget 2h
  turnload search --virtual --vary workers --rate 0.05 --trace sessions/ --engine-profile h100.yaml --slo-ttft 5s`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			spec, err := flags.load(cmd.Context(), flags.workload.open, flags.check())
			if err != nil {
				return err
			}
			options, err := flags.options(&spec)
			if err != nil {
				return usage(err)
			}
			result, err := search.Search(cmd.Context(), spec, options, cmd.ErrOrStderr())
			if result == nil {
				return refusal(err)
			}
			fmt.Fprintln(cmd.ErrOrStderr())
			return searchOutcome(result, options.Min, errors.Join(err, printSearch(cmd, result, flags.asJSON)))
		},
	}
	flags.register(cmd.Flags())
	showHeadings(cmd)
	return cmd
}

type searchFlags struct {
	srrFlags
	vary                       string
	minRate, maxRate           float64
	maxConcurrency, maxWorkers int
	tolerance                  percent
	budget                     time.Duration
}

func (f *searchFlags) register(set *pflag.FlagSet) {
	underHeading(set, "Search", func(set *pflag.FlagSet) {
		set.StringVar(&f.vary, "vary", string(capacity.Rate), "find the highest rate, the most concurrency, or the fewest workers for --rate")
		set.DurationVar(&f.budget, "budget", 0, "the most time for all trials, which is spent near the edge; under --virtual, simulated time")
		set.Float64Var(&f.minRate, "min-rate", 0.5, "the fewest `sessions` a second to try; with --budget or --virtual there is no default")
		set.Float64Var(&f.maxRate, "max-rate", 1000, "the most `sessions` a second to try")
		set.IntVar(&f.maxConcurrency, "max-concurrency", 100_000, "the most concurrent `sessions` to try")
		set.IntVar(&f.maxWorkers, "max-workers", mostWorkers, "the most simulated `workers` to try")
		set.Var(&f.tolerance, "tolerance", "stop when the result is known to within this")
	})
	f.srrFlags.register(set)
	set.Lookup("rate").Usage = "`sessions` that start in a second, for --vary workers"
	set.Lookup("stage").Hidden = true
	set.Lookup("warm-start").Hidden = true
}

func (f *searchFlags) varies() capacity.Vary { return capacity.Vary(strings.ToLower(f.vary)) }

func (f *searchFlags) check() error {
	errs := []error{
		inRange(f.set, "min-rate", f.minRate, lowestRate, highestRate),
		inRange(f.set, "max-rate", f.maxRate, lowestRate, highestRate),
		inRange(f.set, "max-concurrency", f.maxConcurrency, 1, session.MaxConcurrency),
		inRange(f.set, "max-workers", f.maxWorkers, 1, mostWorkers),
	}
	check := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	targets, _ := f.slo.targets() // its faults are reported with the other flags'
	check(targets.HasSLO() || len(targets.Require) > 0, "a search needs a target: --slo-ttft, --slo-tpot, --slo-latency or --require")
	check(f.tolerance >= 0.001, "--tolerance must be at least 0.1%%")
	check(f.budget > 0 || !f.set.Changed("budget"), "--budget must be positive")
	check(f.warmStart || !f.set.Changed("warm-start"), "the trials of a search are always warm-started")
	check(!f.set.Changed("stage"), "each trial of a search has one rate, so --stage does not apply")
	for _, bound := range [][2]string{{"min-rate", "rate"}, {"max-rate", "rate"}, {"max-concurrency", "concurrency"}, {"max-workers", "workers"}} {
		check(!f.set.Changed(bound[0]) || f.varies() == capacity.Vary(bound[1]), "--%s needs --vary %s", bound[0], bound[1])
	}
	switch f.varies() {
	case capacity.Rate:
		check(!(f.lowestRate() > f.maxRate), "--min-rate is above --max-rate")
		check(!f.set.Changed("rate"), "a search chooses its rates; bound them with --min-rate and --max-rate, not --rate")
	case capacity.Concurrency:
		check(!f.set.Changed("rate"), "under --vary concurrency a session starts when another ends, so --rate does not apply")
	case capacity.Workers:
		errs = append(errs, f.checkRate())
		check(!f.set.Changed("gpus"), "--gpus counts those of one cluster, and --vary workers tries many")
	default:
		check(false, "--vary must be rate, concurrency or workers, not %q", f.vary)
	}
	return errors.Join(errs...)
}

// choosesStart reports whether the first trial's load follows from the trace.
func (f *searchFlags) choosesStart() bool { return f.budget > 0 || f.virtual.virtual }

func (f *searchFlags) lowestRate() float64 {
	if f.choosesStart() && !f.set.Changed("min-rate") {
		return lowestRate
	}
	return f.minRate
}

func (f *searchFlags) options(spec *run.Spec) (search.Options, error) {
	o := search.Options{Vary: f.varies(), Min: 1, Tolerance: float64(f.tolerance), Budget: f.budget}
	switch cluster := spec.Server.Cluster; {
	case o.Vary == capacity.Rate:
		o.Min, o.Max = f.lowestRate(), f.maxRate
		if !f.choosesStart() {
			o.Start = o.Min
		}
	case o.Vary == capacity.Concurrency:
		o.Max = float64(f.maxConcurrency)
	case cluster == nil || cluster.Disaggregated():
		return o, errors.New("--vary workers needs the simulator or a list of --worker, without a split into prefill and decode; a sweep can compare other clusters")
	case cluster.Real != nil:
		o.Max = float64(min(cluster.Workers, f.maxWorkers))
		o.Start = o.Max
	default:
		o.Max = float64(f.maxWorkers)
		if f.set.Changed("workers") {
			o.Start = float64(cluster.Workers)
		}
	}
	return o, nil
}

func printSearch(cmd *cobra.Command, result *capacity.Search, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(cmd.OutOrStdout(), result)
	} else {
		err = report.PrintSearch(cmd.OutOrStdout(), result)
	}
	report.PrintSearchWarnings(cmd.ErrOrStderr(), result)
	fmt.Fprintln(cmd.ErrOrStderr(), "Report:", filepath.Join(result.Folder, search.PageFile))
	return err
}

// searchOutcome returns what decides the exit status of a search that ended with err.
func searchOutcome(result *capacity.Search, lowest float64, err error) error {
	switch {
	case err != nil || result.Low != nil || result.High != nil:
		return refusal(err)
	case result.FailedIdle() != nil:
		idle := result.FailedIdle()
		return missedf("target missed with %s, of which --policy %s used only %d", result.Vary.Describe(idle.Value), result.Policy(), idle.WorkersUsed)
	case result.FailValue != nil && result.TooFew() != nil:
		return missedf("target missed with %s, and with less load %s", result.Vary.Describe(*result.FailValue), result.TooFew().Reason)
	case result.FailValue != nil && result.Vary == capacity.Rate && *result.FailValue <= lowest:
		return missedf("target missed at the lowest rate; try a lower --min-rate")
	case result.FailValue != nil:
		return missedf("target missed even with %s", result.Vary.Describe(*result.FailValue))
	}
	return fmt.Errorf("no trial gave a verdict: %s", result.Trials[len(result.Trials)-1].Reason)
}
