package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/trace"
)

// readFlags are the flags of every command that reads a trace.
type readFlags struct {
	flags        *pflag.FlagSet
	blockSize    int
	timeUnit     string
	skipBadRows  bool
	mapping      []string
	systemFirst  bool
	oldReasoning string
	inlineSystem string
	// link is a flag of 'trace convert' alone.
	link bool
}

func (f *readFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.IntVar(&f.blockSize, "block-size", 0, "`tokens` that one hash id covers (default: as the trace states, or as its hash counts imply)")
	flags.StringVar(&f.timeUnit, "time-unit", "", "`unit` of the trace's times: s, ms, us or ns (default: the format's own)")
	flags.StringArrayVar(&f.mapping, "map", nil, "read any CSV or JSON Lines file as native rows: `KEY=COLUMN,...`, such as timestamp=ts,input_length=usage.in")
	flags.BoolVar(&f.systemFirst, "system-first", false, "the chat template behind a recording or log puts the system prompt before the tools")
	flags.StringVar(&f.oldReasoning, "old-reasoning", "", "whether that template is to `keep|drop` reasoning before the last user message (default: as usage shows)")
	flags.StringVar(&f.inlineSystem, "inline-system", "", "whether the server is to `keep|merge` a system message in mid-conversation: in place, or into the first (default: as cached tokens show)")
	flags.BoolVar(&f.skipBadRows, "skip-bad-rows", false, "pass over rows that cannot be read, and count them")
}

func (f *readFlags) options() (trace.Options, error) {
	for _, name := range []string{"block-size", "trace-block-size"} {
		if err := inRange(f.flags, name, f.blockSize, 1, workload.MaxTokens); err != nil {
			return trace.Options{}, usage(err)
		}
	}
	units := map[string]time.Duration{"": 0, "s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}
	unit, ok := units[f.timeUnit]
	if !ok {
		return trace.Options{}, usagef("--time-unit must be s, ms, us or ns, not %q", f.timeUnit)
	}
	return trace.Options{
		BlockSize: f.blockSize, TimeUnit: unit, SkipBadRows: f.skipBadRows, Link: f.link, Map: strings.Join(f.mapping, ","),
		SystemFirst: f.systemFirst, OldReasoning: strings.ToLower(f.oldReasoning), InlineSystem: strings.ToLower(f.inlineSystem),
	}, nil
}

// open loads a trace as the flags say, and gives up when ctx ends.
func (f *readFlags) open(ctx context.Context, path string) (*trace.Trace, error) {
	options, err := f.options()
	if err != nil {
		return nil, err
	}
	t, err := unlessStopped(ctx, func() (*trace.Trace, error) { return trace.OpenContext(ctx, path, options) })
	if err != nil {
		return nil, usage(flagError{err})
	}
	nameFlags(workload.Reveal(t).Notes)
	return t, nil
}

// withFlagNames puts flags in place of the fields that the trace package names.
func withFlagNames(text string) string {
	return strings.NewReplacer(
		"Options.BlockSize", "--block-size", "Options.TimeUnit", "--time-unit",
		"Options.SystemFirst", "--system-first", "Options.OldReasoning", "--old-reasoning", "Options.InlineSystem", "--inline-system",
		"Options.Map", "--map", "Options.Link", "'trace convert --link'",
	).Replace(text)
}

func nameFlags(notes []string) {
	for i, note := range notes {
		notes[i] = withFlagNames(note)
	}
}

// A flagError is an error of the trace package, worded for the command line.
type flagError struct{ error }

func (e flagError) Error() string { return withFlagNames(e.error.Error()) }
func (e flagError) Unwrap() error { return e.error }
