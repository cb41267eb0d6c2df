package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload/reuse"
)

// cacheFlags are those of 'trace cache'.
type cacheFlags struct {
	reuse.Options
	read      traceReader
	sizeTexts []string
	asJSON    bool
}

func newTraceCacheCommand() *cobra.Command {
	var f cacheFlags
	cmd := &cobra.Command{
		Use:   "cache TRACE",
		Short: "Show the hit ratio by cache size and by time to live",
		Long: `cache shows how much of a trace's input one LRU prefix cache would serve, by its
size and by its time to live, and the size at which more stops paying. A cluster
reaches these figures only if it routes perfectly. Without --rate the sessions come
as recorded; with it, as in srr, and more of them at once need more cache.`,
		Example: `  turnload trace cache traffic.jsonl
  turnload trace cache ~/.claude/projects --rate 0.05 --size 1000000,200GiB --ttl 5m,1h`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.resolve(cmd.Flags()); err != nil {
				return usage(err)
			}
			t, err := f.read.open(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			printTraceNotes(cmd, t.Notes)
			report, err := unlessStopped(cmd.Context(), func() (reuse.Report, error) { return reuse.NewReport(t, f.Options) })
			if err != nil {
				return usage(err)
			}
			if f.asJSON {
				return printJSON(cmd.OutOrStdout(), report)
			}
			printCacheReport(cmd.OutOrStdout(), report)
			return nil
		},
	}
	set := cmd.Flags()
	ttls := []time.Duration{10 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 6 * time.Hour}
	set.StringSliceVar(&f.sizeTexts, "size", nil, "cache `sizes` in tokens, or in bytes with a unit such as GiB (default: a range that suits the trace)")
	set.DurationSliceVar(&f.TTLs, "ttl", ttls, "`times` for which a block lives after its last use")
	set.Float64Var(&f.Rate, "rate", 0, "let so many sessions arrive a second (default: as recorded)")
	set.Int64Var(&f.Seed, "seed", 42, "fixes the arrivals of --rate")
	set.DurationVar(&f.MaxThink, "max-think", 0, "cap every wait between turns (default: no cap)")
	set.IntVar(&f.BytesPerToken, "kv-bytes-per-token", 128<<10, "size of a token's KV in your model")
	set.BoolVar(&f.asJSON, "json", false, "print JSON instead of tables")
	f.read.register(set)
	return cmd
}

// resolve checks the flags, and sets Sizes from their texts.
func (f *cacheFlags) resolve(set *pflag.FlagSet) error {
	err := errors.Join(inRange(set, "rate", f.Rate, 1e-6, 1e6), inRange(set, "kv-bytes-per-token", f.BytesPerToken, 1, 1<<30),
		inRange(set, "max-think", f.MaxThink, time.Millisecond, longestTime))
	if err != nil {
		return err
	}
	if set.Changed("rate") && set.Changed("users") {
		return errors.New("--users and --rate both set the load; give one or the other")
	}
	if slices.ContainsFunc(f.TTLs, func(ttl time.Duration) bool { return ttl < 0 }) {
		return errors.New("--ttl must not be negative")
	}
	for _, text := range f.sizeTexts {
		// Without the B, a suffix such as M multiplies tokens.
		size, err := humanize.ParseBytes(text)
		if strings.HasSuffix(strings.ToUpper(strings.TrimSpace(text)), "B") {
			size /= uint64(f.BytesPerToken)
		}
		if err != nil || size == 0 || size > math.MaxInt64/uint64(f.BytesPerToken) {
			return fmt.Errorf("--size takes at least one token, written like 1000000 or 10M, or in bytes like 200GiB; not %q", text)
		}
		f.Sizes = append(f.Sizes, int64(size))
	}
	return nil
}

func printCacheReport(w io.Writer, r reuse.Report) {
	const chartWidth = 40
	bar := func(ratio float64) string {
		return strings.Repeat("#", int(math.Round(chartWidth*ratio/max(r.IdealHitRatio, 1e-9))))
	}
	figure, chart := units.Column{Gap: 2, Width: 9}, units.Column{Gap: 2, Text: true}
	bySize := units.Table{Columns: []units.Column{{Width: 14}, figure, figure, chart}}
	bySize.Add("cache, tokens", "bytes", "hit ratio")
	for _, s := range r.BySize {
		bySize.Add(units.Count(s.Tokens), humanize.IBytes(uint64(s.Bytes)), units.Percent(s.HitRatio), bar(s.HitRatio))
	}
	bySize.Add("unlimited", "", units.Percent(r.IdealHitRatio), bar(r.IdealHitRatio))
	byTTL := units.Table{Columns: []units.Column{{Width: 25}, figure, chart}}
	byTTL.Add("time to live", "hit ratio")
	for _, ttl := range r.ByTTL {
		byTTL.Add(time.Duration(ttl.Seconds*float64(time.Second)).String(), units.Percent(ttl.HitRatio), bar(ttl.HitRatio))
	}
	fmt.Fprintf(w, "%v\n%v\nMore cache stops paying at %s tokens: that is within a point of an unlimited one.\n", &bySize, &byTTL, units.Count(r.Enough.Tokens))
	fmt.Fprintf(w, "It is %s at %s a token; --kv-bytes-per-token gives your model's.\n", humanize.IBytes(uint64(r.Enough.Bytes)), humanize.IBytes(uint64(r.BytesPerToken)))
}
