package workload

import "cmp"

// A Served is the model of a server that takes the requests of a recorded one.
type Served struct {
	// Name is "" for the run's own model, and Limit 0 for the run's own context limit.
	Name  string
	Limit int
}

// ServedBy returns the model that takes a turn.
func (t *Trace) ServedBy(turn *Turn) Served {
	if t.Served == nil {
		return Served{}
	}
	return t.Served[turn.Model]
}

// LimitOf returns a turn's context limit in a run that has the given one. 0 is none.
func (t *Trace) LimitOf(turn *Turn, limit int) int { return cmp.Or(t.ServedBy(turn).Limit, limit) }

// Fits reports whether a turn's prompt and reply, as played, are within its context limit.
func (t *Trace) Fits(turn *Turn, limit int) bool {
	limit = t.LimitOf(turn, limit)
	return limit == 0 || t.Input(turn)+t.Output(turn) <= limit
}

// An Excess is the turns that do not fit a context limit, with their input as played.
type Excess struct {
	Turns int
	Input int64
}

// Overlong counts the turns that do not fit.
func (t *Trace) Overlong(limit int) int { return t.Excess(limit).Turns }

// Excess counts them, and their input.
func (t *Trace) Excess(limit int) (over Excess) {
	for turn := range t.AllTurns() {
		if !t.Fits(turn, limit) {
			over = Excess{over.Turns + 1, over.Input + int64(t.Input(turn))}
		}
	}
	return over
}
