package trace

import (
	"context"
	"errors"
	"slices"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/workload"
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
	if maxTurns < 1 {
		return CapResult{}, errors.New("a session must keep at least one turn")
	}
	original, err := formats.OpenOriginal(ctx, src, formats.Options(options))
	if err != nil {
		return CapResult{}, err
	}
	w := original.Trace
	result := CapResult{Before: sizeOf(w), Notes: append([]string{}, w.Notes...)}
	if w.Sessionless {
		result.Notes = append(result.Notes, "the trace has no sessions, so every row is kept; Options.Link recovers them")
	}
	capSessions(w, maxTurns)
	result.After = sizeOf(w)
	return result, files.Create(ctx, dst, original.WriteRemaining)
}

// capSessions cuts a trace's sessions in place.
func capSessions(w *workload.Trace, maxTurns int) {
	for _, session := range w.Sessions {
		session.Turns = session.Turns[:min(maxTurns, len(session.Turns))]
		session.Children = slices.DeleteFunc(session.Children, func(child *workload.Session) bool { return child.After >= maxTurns })
	}
}
