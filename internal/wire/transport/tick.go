package transport

import "time"

const (
	// A busy loop reads its urgent streams at once, and the others once a tick. Kernel timestamps do not depend on
	// that, as long as each piece is read before the next comes. So ticksPerGap ticks fit in the shortest recent gap between two.
	shortestTick, longestTick, ticksPerGap = time.Millisecond, 5 * time.Millisecond, 4
	// A short gap keeps the tick short for gapMemory. So does, for endMemory, a stream that ends
	// without having been urgent: it is noticed up to a tick late, which may delay the next turn.
	gapMemory, endMemory = 100 * time.Millisecond, 10 * time.Second

	// A loop is busy while it has busyStreams, and makes busyReads in a busyWindow.
	busyStreams, busyReads, busyWindow = 32, 20, 10 * time.Millisecond
)

// A ticker works out from a loop's reads how long it may leave streams unread. The zero value is ready.
type ticker struct {
	busy      bool
	reads     int
	windowEnd time.Time

	// These are the ticks that the gaps of the last gapMemory allow, and those of the one under way.
	before, lately time.Duration
	memoryEnd      time.Time
	shortUntil     time.Time
}

// noteGap takes the time between two pieces of a stream that is not urgent.
func (t *ticker) noteGap(gap time.Duration) { t.lately = min(t.lately, gap/ticksPerGap) }

func (t *ticker) noteSuddenEnd(at time.Time) { t.shortUntil = at.Add(endMemory) }

// next takes the reads since its last call. It returns 0 for a loop that is not busy, which reads every stream at once.
func (t *ticker) next(reads, streams int, now time.Time) time.Duration {
	if t.reads += reads; now.After(t.windowEnd) {
		t.busy, t.reads, t.windowEnd = t.reads >= busyReads && streams >= busyStreams, 0, now.Add(busyWindow)
	}
	if now.After(t.memoryEnd) {
		t.before, t.lately, t.memoryEnd = t.lately, longestTick, now.Add(gapMemory)
	}
	switch {
	case !t.busy:
		return 0
	case now.Before(t.shortUntil):
		return shortestTick
	}
	return max(shortestTick, min(t.before, t.lately))
}
