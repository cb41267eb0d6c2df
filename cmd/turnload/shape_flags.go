package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/trace"
)

// maxShapeRequests bounds the trace that shapeFlags make. With --duration it is played again and again.
const maxShapeRequests = 1_000_000

// shapeFlags stand in for a trace: single requests of one shape, which share nothing.
type shapeFlags struct {
	set           *pflag.FlagSet
	input, output int
	// requests is how many the trace has, if more than one.
	requests int
}

func (f *shapeFlags) register(set *pflag.FlagSet) {
	f.set = set
	set.IntVar(&f.input, "input-len", 0, "in place of a trace, send single requests of so many prompt `tokens` (also --isl)")
	set.IntVar(&f.output, "output-len", 0, "and so many reply `tokens` (also --osl)")
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(map[string]string{"isl": "input-len", "osl": "output-len"}[name], name))
	})
}

func (f *shapeFlags) given() bool { return f.set.Changed("input-len") || f.set.Changed("output-len") }

func (f *shapeFlags) check() error {
	if !f.given() {
		return nil
	}
	errs := []error{
		inRange(f.set, "input-len", f.input, 1, workload.MaxTokens),
		inRange(f.set, "output-len", f.output, 1, workload.MaxTokens),
	}
	if f.set.Changed("input-len") != f.set.Changed("output-len") {
		errs = append(errs, errors.New("give both --input-len and --output-len"))
	}
	for _, name := range []string{"trace", "from", "to", "copies"} {
		if f.set.Changed(name) {
			errs = append(errs, fmt.Errorf("--input-len and --output-len stand in for a trace, so --%s does not apply", name))
		}
	}
	return errors.Join(errs...)
}

func (f *shapeFlags) trace() (*trace.Trace, error) {
	var rows strings.Builder
	for id := range max(1, f.requests) {
		fmt.Fprintf(&rows, `{"chat_id":%d,"parent_chat_id":-1,"timestamp":0,"input_length":%d,"output_length":%d}`+"\n", id+1, f.input, f.output)
	}
	name := fmt.Sprintf("%d tokens in and %d out", f.input, f.output)
	return trace.Read(context.Background(), name, strings.NewReader(rows.String()), trace.Options{})
}
