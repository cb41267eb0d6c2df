package metrics

import "time"

// A Window is a phase of a run. A request belongs to the one in which its turn's first attempt was dispatched.
type Window string

// The windows, in order.
const (
	Warmup Window = "warmup"
	Steady Window = "steady"
	Drain  Window = "drain"
)

// Windows gives the lengths of a run's phases. Sessions arrive until the steady
// window ends, and requests are cut when the drain does. If Steady is 0, the
// steady window lasts until every session is done.
type Windows struct{ Warmup, Steady, Drain time.Duration }

// At returns the window that holds a time counted from the start of the run.
func (w Windows) At(elapsed time.Duration) Window {
	switch {
	case elapsed < w.Warmup:
		return Warmup
	case w.Steady == 0 || elapsed < w.Warmup+w.Steady:
		return Steady
	}
	return Drain
}
