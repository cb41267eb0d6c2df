package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/experiment/search"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/setup"
)

func newSearchCommand() *cobra.Command {
	var load loadCommand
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
			spec, err := load.spec(cmd.Context())
			if err != nil {
				return err
			}
			result, err := search.Search(cmd.Context(), spec, cmd.ErrOrStderr())
			if result == nil {
				return refusal(err)
			}
			fmt.Fprintln(cmd.ErrOrStderr())
			return searchOutcome(result, spec.Search.Min, errors.Join(err, printSearch(cmd, result, load.asJSON)))
		},
	}
	load.register(cmd, setup.Search)
	cmd.Flag("rate").Usage += ", for --vary workers"
	for _, name := range []string{"stage", "warm-start", "compare-policies"} {
		cmd.Flag(name).Hidden = true
	}
	return cmd
}

func printSearch(cmd *cobra.Command, result *capacity.Search, asJSON bool) error {
	err := printResult(cmd, asJSON, result, report.PrintSearch)
	report.PrintWarnings(cmd.ErrOrStderr(), result.Warnings())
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
	case result.FailValue != nil && result.Vary == setup.VaryRate && *result.FailValue <= lowest:
		return missedf("target missed at the lowest rate; try a lower --min-rate")
	case result.FailValue != nil:
		return missedf("target missed even with %s", result.Vary.Describe(*result.FailValue))
	}
	return fmt.Errorf("no trial gave a verdict: %s", result.Trials[len(result.Trials)-1].Reason)
}
