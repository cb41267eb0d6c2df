package formats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/workload"
)

// ErrNoTraffic is in the error for a path that holds neither a recording nor a log.
var ErrNoTraffic = errors.New("no recording or log")

// Traffic is a recording or a log, with what it says of its server.
type Traffic struct {
	// Trace has no sessions if every request failed.
	Trace *workload.Trace
	// Rows are the trace's requests, in the order of their starts.
	Rows []*rows.Row
	rows.Observations
	// Unrecorded counts the requests that the recorder had to drop.
	Unrecorded int
}

// OpenTraffic is Open for a recording or a log.
func OpenTraffic(ctx context.Context, path string, options Options) (*Traffic, error) {
	in := newInput(path, options)
	in.Observations = &rows.Observations{Answers: map[*rows.Row]*rows.Answer{}}
	isLog := false
	t, err := in.load(ctx, func() error {
		err := in.readPath(ctx, path)
		switch isLog = in.logs != nil; {
		case isLog, ctx.Err() != nil, path != "-" && !files.Exists(path):
			return err
		case in.started:
			return fmt.Errorf("%s is a %s trace, and %w, so it has no answers of a server; 'turnload trace stats' describes it", path, in.Trace.Format, ErrNoTraffic)
		}
		return errors.Join(fmt.Errorf("%s holds %w", path, ErrNoTraffic), err)
	})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if allFailed := isLog && len(in.Rows) == 0 && len(in.Observations.Failures) > 0; err != nil && !allFailed {
		return nil, err
	}
	return &Traffic{t, in.Rows, *in.Observations, in.counts[countedUnrecorded]}, nil
}

// failed is for a request that got no token. A trace skips it and counts it under a note, while OpenTraffic keeps it.
func (in *input) failed(note string, keep func()) {
	if in.Observations == nil {
		in.counts[note]++
	} else {
		keep()
	}
}

// keepFailure keeps a log's request that failed. Its end is workload.Unknown if the log has none.
func (in *input) keepFailure(rec *record, start, end time.Duration, model string, session traffic.Name) {
	if rec.err == nil {
		in.logs.Failed(rows.Failure{At: rec.at, Start: start, Service: between(start, end), Model: in.Model([]byte(model))}, session, nil)
	}
}

// HoldsTraffic reports whether a file, or one under a folder, starts like a recording or a log.
func HoldsTraffic(ctx context.Context, path string) bool {
	paths := []string{path}
	if files.IsFolder(path) {
		paths, _, _ = findLogFiles(ctx, path) // whoever reads it next says why it cannot be
	}
	in := newInput(path, Options{})
	return slices.ContainsFunc(paths, func(path string) bool {
		f := in.sniff(path)
		return f != nil && f.isLog
	})
}
