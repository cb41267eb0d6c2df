package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/experiment/search"
	"github.com/turnload/turnload/internal/experiment/sweep"
	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/result"
	"github.com/turnload/turnload/internal/result/aiperf"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/production"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/setup"
)

type reportFlags struct {
	inputs analysis.Inputs
	json   bool
	csv    string
	aiperf string
	// traffic is for a recording or a log.
	traffic setup.Setup
}

func newReportCommand() *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "report FOLDER | RECORDING | LOG",
		Short: "Explain a run, a search, a sweep, or the real traffic of a recording or a log",
		Long: `report rebuilds window_summary.json, analysis.json and report.html from the
records of a run folder, also of a run that was killed, and prints the summary.
A proxy's breakdown and the engines' logs tell it more about workers, lost cache
and slow requests; those in the folder are found without a flag.

On the folder of a search or a sweep it rebuilds search.json or sweep.json and the
page from the runs within, also if it was killed or is still going. On that of
size it prints the answer and draws its page again.

On a recording or a log, as a file or a folder, it makes a run folder of the real
traffic, and says which cache losses are the client's and which the server's.`,
		Example: `  turnload report runs/first
  turnload report runs/first --breakdown breakdown.jsonl --engine-logs logs/
  turnload report runs/first --csv requests.csv
  turnload report runs/sweep-policies --json
  turnload report traffic.jsonl --from 2026-12-22T09:00 --slo-ttft 5s
  turnload report ~/.claude/projects`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			// The file of --csv is optional, so it may arrive as an argument.
			if len(args) == 2 && f.csv != "-" {
				return usagef("report takes one folder; to set two side by side, use compare")
			} else if len(args) == 2 {
				if !files.IsFolder(args[0]) && (files.IsFolder(args[1]) || formats.HoldsTraffic(cmd.Context(), args[1])) {
					args[0], args[1] = args[1], args[0]
				}
				f.csv = args[1]
			}
			tightenHeap()
			dir := filepath.Clean(args[0])
			switch {
			case files.Exists(filepath.Join(dir, folder.ManifestFile)):
			case search.IsFolder(dir):
				return f.search(cmd, dir)
			case sweep.IsFolder(dir):
				return f.sweep(cmd, dir)
			case sizing.IsFolder(dir):
				return f.size(cmd, dir)
			default:
				return f.explain(cmd, func() (*folder.Run, error) { return f.saveTraffic(cmd, args[0]) })
			}
			if given := f.traffic.Given; len(given) > 0 {
				return usagef("--%s is for a recording or a log, and %s is a run folder", strings.TrimPrefix(given[0], "trace-"), dir)
			}
			return f.explain(cmd, func() (*folder.Run, error) { return folder.Open(args[0]) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.inputs.Breakdown, "breakdown", "", "the proxy's log `FILE`: JSON Lines or one array")
	flags.StringVar(&f.inputs.EngineLogs, "engine-logs", "", "`DIR` with engine_<i>.jsonl step logs and kv_<i>.jsonl snapshots")
	flags.IntVar(&f.inputs.EngineBlock, "engine-block", 0, "the engine rounds a hit down to a multiple of `N` tokens (default: from the scrapes and the hits, else 16)")
	flags.BoolVar(&f.json, "json", false, "print the summary, or the result of search, size or sweep, as JSON")
	flags.StringVar(&f.csv, "csv", "", "export the records for a spreadsheet, to `FILE` or standard output")
	flags.Lookup("csv").NoOptDefVal = "-"
	flags.StringVar(&f.aiperf, "aiperf", "", "export the records to `DIR` as AIPerf's "+aiperf.File)
	f.traffic = setup.New(setup.Report)
	addSetupFlags(flags, &f.traffic, "map")
	flags.VisitAll(func(flag *pflag.Flag) {
		heading := "Flags"
		if _, ofTraffic := flag.Value.(fieldFlag); ofTraffic {
			heading = "For a recording or a log (a missed target exits with 3)"
		}
		setHeading(flag, heading)
	})
	showHeadings(cmd)
	return cmd
}

// refuseRunFlags names the flags that make sense for one run only, and how to come by one.
func refuseRunFlags(cmd *cobra.Command, kind, remedy string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Name != "json" {
			err = errors.Join(err, fmt.Errorf("--%s is for one run, not %s; %s", flag.Name, kind, remedy))
		}
	})
	return usage(err)
}

// notRebuilt is the error for a search or a sweep whose runs cannot be read.
func notRebuilt(dir string, err error) error {
	return usagef("the result in %s cannot be rebuilt, and stays as it is: %w", dir, err)
}

func (f *reportFlags) search(cmd *cobra.Command, dir string) error {
	if err := refuseRunFlags(cmd, "a search", "name a run within it, such as "+filepath.Join(dir, "trial-01")); err != nil {
		return err
	}
	result, err := search.Rebuild(cmd.Context(), dir)
	if result == nil {
		return notRebuilt(dir, err)
	}
	return cmp.Or(err, printSearch(cmd, result, f.json))
}

func (f *reportFlags) sweep(cmd *cobra.Command, dir string) error {
	if err := refuseRunFlags(cmd, "a sweep", "name a run within it, such as "+filepath.Join(dir, "CELL", "run-1")); err != nil {
		return err
	}
	table, err := unlessStopped(cmd.Context(), func() (*compare.Table, error) { return sweep.Read(dir) })
	if err != nil {
		return notRebuilt(dir, err)
	}
	return cmp.Or(sweep.Save(dir, table), printSweep(cmd, table, dir, f.json))
}

func (f *reportFlags) size(cmd *cobra.Command, dir string) error {
	if err := refuseRunFlags(cmd, "an answer of size", "make one with 'turnload srr' and a set-up's args"); err != nil {
		return err
	}
	answer, err := sizing.Read(dir)
	if err != nil {
		return usage(err)
	}
	return cmp.Or(report.WriteSize(answer), printSize(cmd, answer, f.json))
}

// saveTraffic makes a run folder of a recording or a log.
func (f *reportFlags) saveTraffic(cmd *cobra.Command, path string) (*folder.Run, error) {
	if f.inputs.Breakdown != "" || f.inputs.EngineLogs != "" {
		return nil, errors.New("--breakdown and --engine-logs are for a run folder: a recording or a log has no ids by which to join them")
	}
	if err := errors.Join(f.traffic.ResolveTraffic(path), verdict.CheckTargets(f.traffic.Targets)); err != nil {
		return nil, err
	}
	traffic, err := production.Read(cmd.Context(), f.traffic)
	if errors.Is(err, formats.ErrNoTraffic) && files.IsFolder(path) {
		_, noRun := folder.Open(path)
		return nil, errors.Join(noRun, err)
	} else if err != nil {
		return nil, err
	}
	report.PrintNotes(cmd.ErrOrStderr(), traffic.Notes())
	run, err := traffic.Save(cmd.Context(), version)
	if err != nil && cmd.Context().Err() == nil && !errors.Is(err, folder.ErrTaken) && !errors.Is(err, production.ErrAmongLogs) {
		return nil, failed(err)
	}
	return run, err
}

// explain writes and prints the results of the run folder that open returns.
func (f *reportFlags) explain(cmd *cobra.Command, open func() (*folder.Run, error)) error {
	switch {
	case f.inputs.EngineBlock < 1 && cmd.Flags().Changed("engine-block"):
		return usagef("--engine-block must be at least 1")
	case f.json && f.csv == "-":
		return usagef("--json and --csv both write to standard output; give --csv a file")
	case f.csv != "" && (files.IsFolder(f.csv) || filepath.Ext(f.csv) == ".jsonl" || filepath.Ext(f.csv) == ".json"):
		return usagef("--csv %s: name a file such as requests.csv", f.csv)
	case f.csv != "" && f.csv != "-" && formats.HoldsTraffic(cmd.Context(), f.csv):
		return usagef("--csv %s would replace a recording or a log; name a file such as requests.csv", f.csv)
	case f.aiperf != "" && aiperf.HoldsOwnRun(f.aiperf):
		return usagef("--aiperf %s: that folder holds a run of AIPerf, whose records would be lost; name another", f.aiperf)
	}
	run, err := open()
	if _, hasStatus := errors.AsType[*exitError](err); hasStatus {
		return err
	} else if err != nil {
		return usage(err)
	}
	written, err := writeResults(cmd.Context(), run, f.inputs)
	if written == nil {
		return usage(err)
	}
	report.PrintWarnings(cmd.ErrOrStderr(), written.Summary.Warnings)
	err = errors.Join(err, f.print(cmd, written), f.exportAIPerf(cmd, run, written.Summary.Simulated))
	if err == nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "Report:", run.Path(folder.ReportFile))
	}
	// The targets of a stored run have had their exit status.
	if shortfall := written.Summary.Shortfall(f.traffic.Targets); err == nil && shortfall != "" {
		return missedf("%s", shortfall)
	}
	return err
}

// writeResults is result.Write for a command that has no load to account for, and so may stop at once.
func writeResults(ctx context.Context, run *folder.Run, in analysis.Inputs) (*verdict.Result, error) {
	tightenHeap()
	explained, err := unlessStopped(ctx, func() (*verdict.Result, error) { return verdict.Read(run, in) })
	if err != nil {
		return nil, err
	}
	return explained, result.Save(run, explained)
}

// tightenHeap is for the rest of a process that loads runs. A long run's requests
// fill the heap, and the collector's usual headroom would double that.
func tightenHeap() { debug.SetGCPercent(35) }

func (f *reportFlags) print(cmd *cobra.Command, result *verdict.Result) error {
	export := func(w io.Writer) error { return report.WriteCSV(w, result) }
	if f.csv == "-" {
		return export(cmd.OutOrStdout())
	}
	if f.csv != "" {
		if err := files.Create(cmd.Context(), f.csv, export); err != nil {
			return err
		}
	}
	if f.json {
		return printJSON(cmd.OutOrStdout(), result.Summary)
	}
	return report.Print(cmd.OutOrStdout(), result)
}

func (f *reportFlags) exportAIPerf(cmd *cobra.Command, run *folder.Run, simulated bool) error {
	if f.aiperf == "" {
		return nil
	}
	if err := os.MkdirAll(f.aiperf, 0o777); err != nil {
		return fmt.Errorf("--aiperf: %w", err)
	}
	return files.Create(cmd.Context(), filepath.Join(f.aiperf, aiperf.File), func(w io.Writer) error { return aiperf.Write(w, run, simulated) })
}
