package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/run/search"
	"github.com/turnload/turnload/srr"
)

func newSearchCommand() *cobra.Command {
	var flags srrFlags
	var options srr.SearchOptions
	tolerance := percent(0.1)
	cmd := &cobra.Command{
		Use:   "search --slo-ttft D",
		Short: "Find the highest session rate that meets an SLO",
		Long: `search makes one warm-started srr run after another, each with its own folder and
salt and after the server has gone idle. It doubles the rate from --min-rate until
a trial fails, and then bisects. A trial passes if it meets the targets and is
steady; without an SLO, 90% of its requests must also succeed. The result is a
bracket: the highest rate that passed, and the lowest that failed.`,
		Example: `  turnload search --slo-ttft 500ms --slo-tpot 30ms --workers 1 --min-rate 1 --duration 30s
  turnload search --trace sessions/ --endpoint http://127.0.0.1:9300 --slo-ttft 2s --min-rate 0.05 --max-rate 2`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Tolerance = float64(tolerance)
			spec, err := flags.load(cmd.Context(), flags.workload.open, checkSearch(&flags, options))
			if err != nil {
				return err
			}
			result, err := search.Search(cmd.Context(), spec, options, cmd.ErrOrStderr())
			if result == nil {
				return refusal(err)
			}
			return concludeSearch(cmd, result, err, flags.asJSON)
		},
	}
	underHeading(cmd.Flags(), "Search", func(set *pflag.FlagSet) {
		set.Float64Var(&options.MinRate, "min-rate", 0.5, "`sessions` a second of the first trial")
		set.Float64Var(&options.MaxRate, "max-rate", 1000, "the most `sessions` a second to try")
		set.Var(&tolerance, "tolerance", "stop when the failing rate is within this of the passing one")
	})
	flags.register(cmd.Flags())
	cmd.Flags().Lookup("rate").Hidden = true
	cmd.Flags().Lookup("stage").Hidden = true
	cmd.Flags().Lookup("warm-start").Hidden = true
	showHeadings(cmd)
	return cmd
}

func checkSearch(f *srrFlags, options srr.SearchOptions) error {
	errs := []error{
		inRange(f.set, "min-rate", options.MinRate, lowestRate, highestRate),
		inRange(f.set, "max-rate", options.MaxRate, lowestRate, highestRate),
	}
	check := func(ok bool, message string) {
		if !ok {
			errs = append(errs, errors.New(message))
		}
	}
	targets, _ := f.slo.targets() // its faults are reported with the other flags'
	check(targets.HasSLO() || len(targets.Require) > 0, "a search needs a target: --slo-ttft, --slo-tpot, --slo-latency or --require")
	check(!(options.MinRate > options.MaxRate), "--min-rate is above --max-rate")
	check(options.Tolerance >= 0.001, "--tolerance must be at least 0.1%")
	check(!f.set.Changed("rate") && !f.set.Changed("stage"), "a search chooses its rates; bound them with --min-rate and --max-rate, not --rate or --stage")
	check(f.warmStart || !f.set.Changed("warm-start"), "the trials of a search are always warm-started")
	return errors.Join(errs...)
}

func concludeSearch(cmd *cobra.Command, result *capacity.Search, err error, asJSON bool) error {
	if asJSON {
		err = errors.Join(err, printJSON(cmd.OutOrStdout(), result))
	} else {
		err = errors.Join(err, report.PrintSearch(cmd.OutOrStdout(), result))
	}
	if passed := result.Passed(); passed != nil {
		report.PrintWarnings(cmd.ErrOrStderr(), passed.Summary)
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "Report:", filepath.Join(result.Folder, search.PageFile))
	switch {
	case err != nil || result.PassRate != nil:
		return refusal(err)
	case result.FailRate != nil:
		return missedf("target missed at the lowest rate; try a lower --min-rate")
	}
	return fmt.Errorf("no trial gave a verdict: %s", result.Trials[len(result.Trials)-1].Reason)
}
