package metrics

import (
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/stats"
)

// Read yields the records of a metrics.jsonl. For a line that is no record,
// such as the torn last one of a killed run, it yields an error that names the
// line, and goes on. After an error of r itself it stops.
func Read(r io.Reader) iter.Seq2[Record, error] { return files.ReadJSONLines(r, (*Record).validate) }

func (r *Record) validate() error {
	switch r.Status {
	case StatusOK, StatusError, StatusCancelled, StatusSkipped:
	default:
		return fmt.Errorf("status %q is not ok, error, cancelled or skipped", r.Status)
	}
	if r.Window != Warmup && r.Window != Steady && r.Window != Drain {
		return fmt.Errorf("window %q is not warmup, steady or drain", r.Window)
	}
	if r.Retried && r.Status != StatusError {
		return fmt.Errorf("a request with the status %q is marked as retried", r.Status)
	}
	if min(r.InputTokens(), r.OutputTokens(), stats.Or(r.CachedTokens, 0), stats.Or(r.ExpectedCachedTokens, 0)) < 0 {
		return errors.New("a count of tokens is negative")
	}
	// Any larger, and a sum of times would no longer be a JSON number.
	const farFuture = 1e12
	for _, t := range []*float64{&r.DueUnix, r.DispatchUnix, r.FirstTokenUnix, r.FinishUnix, r.TTFTS, r.LatencyS, r.TPOTS, r.MaxGapS, &r.SinceFirstAttemptS} {
		if t != nil && (*t < 0 || *t > farFuture) {
			return fmt.Errorf("the time %g is out of range", *t)
		}
	}
	return nil
}
