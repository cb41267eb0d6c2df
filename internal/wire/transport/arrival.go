package transport

import "time"

// clockStep is the least difference between the wall clock's progress and the
// monotonic clock's that counts as a step. NTP's slewing moves both alike.
const clockStep = 200 * time.Microsecond

// An arrival is when the bytes of a connection's last read came in.
type arrival struct {
	at time.Time
	// byKernel reports that some read of this response had a kernel timestamp.
	byKernel bool
	// last is the moment of that read, or of the request before any.
	last moment
}

// A moment is one reading of both clocks.
type moment struct {
	time.Time
	wall int64 // Unix nanoseconds
}

func now() moment {
	t := time.Now()
	return moment{t, t.UnixNano()}
}

func (a *arrival) reset(now moment) { *a = arrival{at: now.Time, last: now} }

// record records a read and its kernel timestamp, which is wall-clock time, or 0 if there is none. The
// timestamp is used only to tell how long the bytes waited, so that at stays on the monotonic clock. If the
// wall clock has been set since the last read, the timestamp is ignored.
func (a *arrival) record(stamp int64, now moment) {
	step := time.Duration(now.wall-a.last.wall) - now.Sub(a.last.Time)
	var waited time.Duration
	if stamp != 0 && step.Abs() < clockStep {
		waited = min(max(0, time.Duration(now.wall-stamp)), now.Sub(a.at))
		a.byKernel = true
	}
	a.at, a.last = now.Add(-waited), now
}
