package main

import (
	"context"
	"os"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/workload"
)

// traceReader reads a trace, or a part or copies of it, for a command that plays nothing.
type traceReader struct{ setup.Setup }

func (r *traceReader) register(set *pflag.FlagSet, leftOut ...string) {
	r.Setup = setup.New(setup.Reading)
	addSetupFlags(set, &r.Setup, leftOut...)
}

// open gives up when ctx ends.
func (r *traceReader) open(ctx context.Context, path string) (*workload.Trace, error) {
	if err := r.Resolve(os.Getenv); err != nil {
		return nil, usage(err)
	}
	r.Trace.Path = path
	t, err := r.OpenTrace(ctx)
	if err == nil {
		whole := t
		t, err = unlessStopped(ctx, func() (*workload.Trace, error) { return r.Edit(whole) })
	}
	return t, usage(err)
}
