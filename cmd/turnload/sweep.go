package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/experiment/sweep"
	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/result/report"
)

func newSweepCommand() *cobra.Command {
	var out string
	var check, asJSON bool
	cmd := &cobra.Command{
		Use:   "sweep PLAN",
		Short: "Run a plan of set-ups and compare them",
		Long: `sweep makes an srr run for each cell of a YAML plan, as often as it says, and ends
with one table and one page. Each key of a cell is a flag of srr. The same command
resumes a sweep that was stopped, and tries the failed runs again.

  repeats: 3
  defaults: {rate: 8, duration: 1m, warm-start: true, workers: 8}
  cells:
    - {name: sticky, policy: sticky}
    - {name: capped, policy: lmetric, max-turns: 8}

A cell may also start its own servers for each run: serve has their shell commands,
and env the variables that those read.

  defaults:
    serve: vllm serve MODEL --port 8000 --num-gpu-blocks-override "$BLOCKS"
    endpoint: http://127.0.0.1:8000
    rate: 0.5
  cells:
    - {name: small, env: {BLOCKS: 8000}}
    - {name: large, env: {BLOCKS: 32000}}`,
		Example: "  turnload sweep docs/plans/policies.yaml --out runs/policies",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			plan, err := sweep.ReadPlan(args[0])
			if err = errors.Join(err, checkOut(cmd.Flags())); err != nil {
				return usage(err)
			}
			ctx := cmd.Context()
			dir := cmp.Or(out, filepath.Join("runs", "sweep-"+strings.TrimSuffix(filepath.Base(args[0]), filepath.Ext(args[0]))))
			var runs *sweep.Sweep
			left, err := unlessStopped(ctx, func() (_ string, err error) {
				if runs, err = sweep.Prepare(ctx, dir, plan, version, os.Getenv); err != nil {
					return "", err
				}
				return runs.Describe(), nil
			})
			if err != nil {
				return usage(err)
			}
			fmt.Fprintln(cmd.ErrOrStderr(), left)
			if check {
				fmt.Fprint(cmd.ErrOrStderr(), runs.DescribeServers())
				return nil
			}
			if err := runs.Run(ctx, cmd.ErrOrStderr()); err != nil {
				return err
			}
			tightenHeap()
			table, err := unlessStopped(ctx, func() (*compare.Table, error) { return runs.Compare(), nil })
			if err != nil {
				return err
			}
			return cmp.Or(sweep.Save(dir, table), printSweep(cmd, table, dir, asJSON), sweepOutcome(table))
		},
	}
	cmd.Flags().StringVarP(&out, "out", "o", "", "`folder` for the results (default: runs/sweep- and the plan's name)")
	cmd.Flags().BoolVar(&check, "check", false, "check the plan and its traces, say what it would start, and run nothing")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the comparison as JSON")
	return cmd
}

func printSweep(cmd *cobra.Command, table *compare.Table, dir string, asJSON bool) error {
	err := printResult(cmd, asJSON, table, report.PrintCells)
	report.PrintWarnings(cmd.ErrOrStderr(), table.Warnings)
	fmt.Fprintln(cmd.ErrOrStderr(), "Report:", filepath.Join(dir, sweep.PageFile))
	return err
}

// sweepOutcome returns what decides the exit status of a sweep.
func sweepOutcome(table *compare.Table) (err error) {
	var missed error
	for _, cell := range table.Cells {
		if cell.Error != "" {
			err = errors.Join(err, fmt.Errorf("the cell %s failed: %s", cell.Name, cell.Error))
		}
		for _, run := range cell.Runs {
			if shortfall := run.Summary.Shortfall(run.Targets); shortfall != "" {
				missed = errors.Join(missed, missedf("%s: %s", run.Dir, shortfall))
			}
		}
	}
	return cmp.Or(err, missed)
}
