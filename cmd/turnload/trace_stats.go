package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/describe"
	"github.com/turnload/turnload/metrics"
)

func newTraceStatsCommand() *cobra.Command {
	var (
		read   traceReader
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "stats TRACE",
		Short: "Describe a trace",
		Long: `stats shows what turnload understood of a trace: its size and distributions, its
people, tasks and models, the --rate of its busiest hour, the hit ratio and working
set of a cache that never evicts, the longest sessions' share of the load, and the
turns over common context limits. --users adds the day of so many people.`,
		Example: `  turnload trace stats trace.jsonl
  turnload trace stats team-logs/ --users 400
  turnload trace stats weka/ --json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := read.open(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			stats, err := unlessStopped(cmd.Context(), func() (describe.Stats, error) { return describe.StatsOf(t), nil })
			if err != nil {
				return err
			}
			stats.UsersDay = read.UsersDay
			printTraceNotes(cmd, stats.Notes)
			if asJSON {
				return printJSON(cmd.OutOrStdout(), stats)
			}
			printTraceSummary(cmd.OutOrStdout(), stats)
			printTraceDistributions(cmd.OutOrStdout(), stats)
			printTraceParts(cmd.OutOrStdout(), "class", stats.ByClass, 2)
			printTraceParts(cmd.OutOrStdout(), "model", stats.ByModel, 1)
			printTraceTails(cmd.OutOrStdout(), stats)
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON instead of tables")
	read.register(cmd.Flags())
	read.DescribeOnly = true
	return cmd
}

func printTraceSummary(w io.Writer, s describe.Stats) {
	table := units.Table{Columns: []units.Column{{Width: 18, Text: true}, {Gap: 1, Text: true}}}
	defer fmt.Fprint(w, &table)
	line := table.Add
	line("format", s.Format)
	line("block size", countOrNone(s.BlockSize))
	line("sessions", countOrNone(s.Sessions))
	line("requests", units.Count(s.Requests))
	if s.Subagents > 0 {
		line("subagents", countOrNone(&s.Subagents)+", with "+countOrNone(&s.SubagentRequests)+" of the requests")
	}
	if s.People != nil {
		line("people", units.Count(*s.People))
	}
	if s.Tasks != nil {
		line("tasks", units.Count(s.Tasks.Count))
	}
	if s.Start != nil {
		line("first request", s.Start.Format(time.DateTime)+" UTC")
	}
	line("span", time.Duration(s.SpanSeconds*float64(time.Second)).Round(time.Millisecond).String())
	if peak := s.BusiestHour; peak != nil {
		line("busiest hour", fmt.Sprintf("%s, as from --rate %.3g", units.Counted(peak.Requests, "request"), peak.SessionRate))
	}
	if day := s.UsersDay; day != nil {
		line("day of "+workload.People(day.Users), fmt.Sprintf("%s; %s in the busiest hour, as from --rate %.3g",
			units.Counted(day.Requests, "request"), units.Count(day.BusiestHourRequests), day.Rate))
	}
	line("input tokens", units.Count(s.InputTokens))
	line("output tokens", units.Count(s.OutputTokens))
	if s.IdealHitRatio == nil {
		line("ideal hit ratio", "unknown: the trace has no hash ids")
		return
	}
	line("ideal hit ratio", fmt.Sprintf("%.3f", *s.IdealHitRatio))
	if s.ProviderHitRatio != nil {
		line("provider hit ratio", fmt.Sprintf("%.3f", *s.ProviderHitRatio))
	}
	line("working set", units.Count(*s.WorkingSetTokens)+" tokens")
}

func figuresTable(head ...string) *units.Table {
	return &units.Table{Columns: []units.Column{{Width: 18, Text: true}, {Gap: 1, Width: 10}}, Rows: [][]string{head}}
}

func printTraceDistributions(w io.Writer, s describe.Stats) {
	table := figuresTable("", "count", "mean", "p50", "p90", "p99", "max")
	cell := func(value *float64) string {
		if *value >= 100 {
			return humanize.Commaf(math.Round(*value))
		}
		return fmt.Sprintf("%.3g", *value)
	}
	line := func(name string, d metrics.Stats) {
		if d.Count > 0 {
			table.Add(name, countOrNone(&d.Count), cell(d.Mean), cell(d.P50), cell(d.P90), cell(d.P99), cell(d.Max))
		}
	}
	line("turns a session", s.Turns)
	if s.Tasks != nil {
		line("turns a task", s.Tasks.Turns)
	}
	line("input tokens", s.Input)
	line("new tokens", s.NewTokens)
	line("output tokens", s.Output)
	line("think time, s", s.ThinkSeconds)
	line("start to start, s", s.GapSeconds)
	line("session life, s", s.LifeSeconds)
	fmt.Fprint(w, "\n", table)
}

// printTraceParts prints the parts with the most input, if there are at least so many.
func printTraceParts(w io.Writer, kind string, parts map[string]describe.Part, fewest int) {
	const listed = 10
	if len(parts) < fewest {
		return
	}
	names := slices.SortedFunc(maps.Keys(parts), func(a, b string) int {
		return cmp.Or(cmp.Compare(parts[b].InputTokens, parts[a].InputTokens), cmp.Compare(a, b))
	})
	table := figuresTable(kind, "requests", "input", "output")
	for _, name := range names[:min(listed, len(names))] {
		quoted := fmt.Sprintf("%.60q", name) // a name from a trace must not steer the terminal
		table.Add(quoted[1:len(quoted)-1], units.Count(parts[name].Requests), units.Count(parts[name].InputTokens), units.Count(parts[name].OutputTokens))
	}
	if len(names) > listed {
		table.Add(fmt.Sprintf("and %d more", len(names)-listed))
	}
	fmt.Fprint(w, "\n", table)
}

func printTraceTails(w io.Writer, s describe.Stats) {
	longest := figuresTable("longest sessions", "count", "requests", "input")
	for _, top := range s.LongestSessions {
		longest.Add(fmt.Sprintf("top %d%%", top.Percent), units.Count(top.Sessions), units.Percent(top.RequestShare), units.Percent(top.InputShare))
	}
	if len(s.LongestSessions) > 0 {
		fmt.Fprint(w, "\n", longest)
	}
	limits := figuresTable("context limit", "turns over", "of turns", "of input")
	for _, loss := range s.ContextLimits {
		limits.Add(units.Count(loss.Limit), units.Count(loss.Turns), units.Percent(loss.Share), units.Percent(loss.InputShare))
		if loss.Turns == 0 {
			break
		}
	}
	fmt.Fprint(w, "\n", limits)
}
