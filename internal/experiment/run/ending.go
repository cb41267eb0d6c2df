package run

import (
	"context"
	"errors"
	"strings"

	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/folder"
)

// A watchError is one with which Spec.Watch stopped the run.
type watchError struct{ error }

func (e watchError) Unwrap() error { return e.error }

// noteError adds an error, unless nil, to a run's ending. The first gives the reason.
func noteError(ending *folder.Ending, err error) {
	if err == nil {
		return
	}
	_, watched := errors.AsType[watchError](err)
	switch {
	case ending.Stop != "":
		ending.Cause += "; "
	case errors.Is(err, context.Canceled): // as the cause of a signal is
		ending.Stop = folder.StopInterrupted
	case watched || errors.Is(err, session.ErrGaveUp) || errors.Is(err, session.ErrErrorRate):
		ending.Stop, ending.OverErrorRate = folder.StopGaveUp, errors.Is(err, session.ErrErrorRate)
	default:
		ending.Stop = folder.StopFailed
	}
	ending.Cause += strings.ReplaceAll(err.Error(), "\n", "; ")
}
