package trace

import (
	"context"
	"errors"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/workload"
)

// Save writes the trace in the native format, in time order and with its own ids,
// so that the file plays as the trace does. A path that ends in .gz or .zst is compressed, and
// "-" is standard output. The file appears whole or not at all.
//
// The result of a Transform cannot be saved.
func (t *Trace) Save(ctx context.Context, path string) error {
	w := t.model()
	if len(w.Sessions) == 0 {
		return errEmpty
	}
	if w.Edited {
		return errors.New("a transformed trace cannot be saved")
	}
	return formats.Save(ctx, path, w)
}

// SaveRenumbered is like Save, but numbers the sessions, requests, types and hash
// ids afresh. The file holds no text or hash of its source, so it can be shared.
func (t *Trace) SaveRenumbered(ctx context.Context, path string) error {
	return workload.Hide[Trace](t.model().Renumbered()).Save(ctx, path)
}

// A CapResult tells what Cap did.
type CapResult struct {
	Before Size `json:"before"`
	After  Size `json:"after"`
	// Notes are those of the trace that was read.
	Notes []string `json:"notes"`
}

// Cap writes the trace at src to dst with only the first maxTurns turns of each
// top-level session, and the whole of each subagent that those turns launch.
//
// Native and Mooncake rows are written unchanged and in their order, one a
// line; other formats come out native. Paths are as for Open and Save, and
// dst may be src.
func Cap(ctx context.Context, dst, src string, maxTurns int, options Options) (CapResult, error) {
	result, err := formats.Cap(ctx, dst, src, maxTurns, options.internal())
	return CapResult{Size(result.Before), Size(result.After), result.Notes}, err
}
