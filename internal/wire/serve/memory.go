package serve

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

const (
	// DefaultBodyMemory holds a thousand prompts of 250,000 tokens.
	DefaultBodyMemory = 1 << 30

	// Buffers from smallestBuffer to LargeBody bytes come in powers of two, and are used again.
	smallestBuffer = 1 << smallestShift
	smallestShift  = 12
	// LargeBody is the size past which bodies get only half of the memory, so that a few cannot shut out all others.
	LargeBody  = 1 << largeShift
	largeShift = 22
)

// A bodyMemory is the budget and the buffers that all the bodies of a server share.
type bodyMemory struct {
	limit int64
	used  atomic.Int64
	spare [largeShift - smallestShift + 1]sync.Pool
}

// reserve adds more bytes for a call that has so many already, and reports whether they fit the budget.
func (m *bodyMemory) reserve(reserved, more int) bool {
	limit := m.limit
	if reserved+more > LargeBody {
		limit /= 2
	}
	for {
		used := m.used.Load()
		if used+int64(more) > limit {
			return false
		}
		if m.used.CompareAndSwap(used, used+int64(more)) {
			return true
		}
	}
}

// nextCapacity returns the size of the buffer that follows a full one, for a body of at most length bytes.
func nextCapacity(full, length int) int {
	next := max(4*full, smallestBuffer)
	if full >= 1<<20 {
		next = 2 * full
	}
	if next = min(next, length); next > LargeBody {
		return next
	}
	return max(smallestBuffer, 1<<bits.Len(uint(next-1)))
}

func (m *bodyMemory) pool(capacity int) *sync.Pool {
	return &m.spare[bits.Len(uint(capacity-1))-smallestShift]
}

// buffer returns an empty buffer. The capacity must come from nextCapacity.
func (m *bodyMemory) buffer(capacity int) []byte {
	if capacity <= LargeBody {
		if spare, ok := m.pool(capacity).Get().(*[]byte); ok {
			return (*spare)[:0]
		}
	}
	return make([]byte, 0, capacity)
}

func (m *bodyMemory) recycle(buffer []byte) {
	if buffer != nil && cap(buffer) <= LargeBody {
		m.pool(cap(buffer)).Put(&buffer)
	}
}
