package route

import "container/list"

// An lru is a table that forgets what was put longest ago once it is full.
type lru[V any] struct {
	capacity int
	entries  map[uint64]*list.Element
	order    list.List // of *entry[V], oldest first
}

type entry[V any] struct {
	key   uint64
	value V
}

func newLRU[V any](capacity int) *lru[V] {
	return &lru[V]{capacity: capacity, entries: make(map[uint64]*list.Element)}
}

// get does not count as a use.
func (l *lru[V]) get(key uint64) (value V, ok bool) {
	element, ok := l.entries[key]
	if ok {
		value = element.Value.(*entry[V]).value
	}
	return value, ok
}

func (l *lru[V]) put(key uint64, value V) {
	element, ok := l.entries[key]
	switch {
	case ok:
	case len(l.entries) < l.capacity:
		element = l.order.PushBack(new(entry[V]))
	default:
		element = l.order.Front()
		delete(l.entries, element.Value.(*entry[V]).key)
	}
	*element.Value.(*entry[V]) = entry[V]{key, value}
	l.entries[key] = element
	l.order.MoveToBack(element)
}
