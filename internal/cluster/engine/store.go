package engine

import "sync"

// A Store is an external KV store, such as Mooncake's, that several engines
// share. It drops the least recently used object when full.
type Store struct {
	mu      sync.Mutex
	objects *pool
}

// NewStore returns a store with room for that many blocks or states.
func NewStore(objects int) *Store { return &Store{objects: newPool(objects)} }

func (s *Store) has(k key) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects.has(k)
}

func (s *Store) put(k key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects.keep(k)
}
