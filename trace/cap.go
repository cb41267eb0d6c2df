package trace

import (
	"context"

	"github.com/turnload/turnload/internal/ingest/formats"
)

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
