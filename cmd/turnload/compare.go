package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/setup"
)

type compareFlags struct {
	vs            versus
	json          bool
	html          string
	maxRegression setup.Percent
}

// versus is the --vs flag. It notes how many arguments stood before it, because
// those after it belong to B.
type versus struct {
	argsSoFar func() int
	dirs      []string
	after     int
}

func (v *versus) Set(dir string) error {
	if v.dirs == nil {
		v.after = v.argsSoFar()
	}
	v.dirs = append(v.dirs, dir)
	return nil
}

func (v *versus) String() string { return strings.Join(v.dirs, " ") }
func (v *versus) Type() string   { return "RUN..." }

func newCompareCommand() *cobra.Command {
	var f compareFlags
	cmd := &cobra.Command{
		Use:   "compare A... --vs B...",
		Short: "Tell whether set-up B is better than A, or only noise",
		Long: `compare sets runs of one workload against each other. For each headline figure
it gives the difference, a 95% interval, and better, worse or inconclusive. Runs of
one seed are paired, so run both sides on the same seeds.`,
		Example: `  turnload compare runs/before --vs runs/after --html compare.html
  turnload compare runs/main-* --vs runs/branch-* --max-regression 50%`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.vs.after == 0 {
				return usagef("name the runs of A, then --vs and the runs of B")
			}
			return f.run(cmd, args[:f.vs.after], append(f.vs.dirs, args[f.vs.after:]...))
		},
	}
	flags := cmd.Flags()
	f.vs.argsSoFar = flags.NArg
	flags.Var(&f.vs, "vs", "the runs of B")
	flags.BoolVar(&f.json, "json", false, "print the comparison as JSON")
	flags.StringVar(&f.html, "html", "", "also write a page with the runs overlaid to `FILE`")
	flags.Var(&f.maxRegression, "max-regression", "exit 3 unless the runs show that B is at most `P%` worse")
	flags.Lookup("max-regression").DefValue = "" // without the flag nothing fails
	return cmd
}

func (f *compareFlags) run(cmd *cobra.Command, a, b []string) error {
	tightenHeap()
	table, err := unlessStopped(cmd.Context(), func() (*compare.Table, error) { return compare.Two(a, b) })
	if err != nil {
		return usage(err)
	}
	if cmd.Flags().Changed("max-regression") {
		table.ApplyGate(float64(f.maxRegression))
	}
	report.PrintWarnings(cmd.ErrOrStderr(), table.Warnings)
	if err := f.print(cmd, table); err != nil {
		return err
	}
	if table.Gate != nil && table.Gate.State != compare.GatePassed {
		return missedf("%s", strings.TrimSuffix(table.Gate.Text, "."))
	}
	return nil
}

func (f *compareFlags) print(cmd *cobra.Command, table *compare.Table) (err error) {
	if f.json {
		err = printJSON(cmd.OutOrStdout(), struct {
			*compare.Comparison
			Simulated bool          `json:"simulated"`
			WorkerA   *worker.Basis `json:"worker_a,omitempty"`
			WorkerB   *worker.Basis `json:"worker_b,omitempty"`
			A         []string      `json:"a"`
			B         []string      `json:"b"`
			Gate      *compare.Gate `json:"gate"`
		}{table.Cells[1].Versus, table.Simulated, table.Cells[0].Worker, table.Cells[1].Worker, table.Cells[0].Dirs, table.Cells[1].Dirs, table.Gate})
	} else {
		err = report.PrintComparison(cmd.OutOrStdout(), table)
	}
	if err != nil || f.html == "" {
		return err
	}
	if err = report.WriteComparison(f.html, table); err == nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "Report:", f.html)
	}
	return err
}
