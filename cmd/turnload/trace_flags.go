package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/workload"
)

// readFlags are the flags of every command that reads a trace.
type readFlags struct {
	flags *pflag.FlagSet
	formats.Options
}

func (f *readFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.IntVar(&f.BlockSize, "block-size", 0, "`tokens` that one hash id covers (default: as the trace states, or as its hash counts imply)")
	flags.Var(&f.TimeUnit, "time-unit", "`unit` of the trace's times: s, ms, us or ns (default: the format's own)")
	flags.StringArrayVar(&f.Map, "map", nil, "read any CSV or JSON Lines file as native rows: `KEY=COLUMN,...`, such as timestamp=ts,input_length=usage.in")
	flags.BoolVar(&f.SystemFirst, "system-first", false, "the chat template behind a recording or log puts the system prompt before the tools")
	flags.StringVar(&f.OldReasoning, "old-reasoning", "", "whether that template is to `keep|drop` reasoning before the last user message (default: as usage shows)")
	flags.StringVar(&f.InlineSystem, "inline-system", "", "whether the server is to `keep|merge` a system message in mid-conversation: in place, or into the first (default: as cached tokens show)")
	flags.BoolVar(&f.SkipBadRows, "skip-bad-rows", false, "pass over rows that cannot be read, and count them")
}

func (f *readFlags) options() (formats.Options, error) {
	f.OldReasoning, f.InlineSystem = strings.ToLower(f.OldReasoning), strings.ToLower(f.InlineSystem)
	return f.Options, usage(errors.Join(
		inRange(f.flags, "block-size", f.BlockSize, 1, workload.MaxTokens),
		inRange(f.flags, "trace-block-size", f.BlockSize, 1, workload.MaxTokens)))
}

// open loads a trace as the flags say, and gives up when ctx ends.
func (f *readFlags) open(ctx context.Context, path string) (*workload.Trace, error) {
	options, err := f.options()
	if err != nil {
		return nil, err
	}
	t, err := formats.Open(ctx, path, options)
	return t, usage(err)
}
