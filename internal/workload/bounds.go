package workload

import "time"

// Since returns the period as distances from the start of a trace that began at origin, which is zero
// if it has no dates. An open start is -MaxTime, and an open end MaxTime.
func (p Period) Since(origin time.Time) (from, to time.Duration, ok bool) {
	t := &Trace{Origin: origin}
	return p.From.offset(t, -MaxTime), p.To.offset(t, MaxTime), !origin.IsZero() || !p.From.isDate() && !p.To.isDate()
}
