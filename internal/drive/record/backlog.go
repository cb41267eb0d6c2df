package record

import "sync/atomic"

// maxBacklog is the most items that a backlog holds, however small.
const maxBacklog = 1 << 16

// A backlog is a queue between two goroutines that knows its size in memory, and never makes its producer wait.
type backlog[T any] struct {
	items chan sized[T]
	// bytes includes the item that has been taken, until it is done with.
	bytes atomic.Int64
}

type sized[T any] struct {
	item  T
	bytes int64
}

func newBacklog[T any]() *backlog[T] { return &backlog[T]{items: make(chan sized[T], maxBacklog)} }

// offer adds an item and reports true, unless the backlog would then hold more than limit bytes.
func (b *backlog[T]) offer(item T, bytes, limit int64) bool {
	if b.bytes.Add(bytes) <= limit {
		select {
		case b.items <- sized[T]{item, bytes}:
			return true
		default:
		}
	}
	b.bytes.Add(-bytes)
	return false
}

// done subtracts an item from the backlog's size, once the consumer has finished with it.
func (b *backlog[T]) done(taken sized[T]) { b.bytes.Add(-taken.bytes) }
