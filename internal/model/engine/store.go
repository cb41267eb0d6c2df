package engine

import "sync"

// A Store holds KV outside the GPU: an engine's host memory, or an external
// store such as Mooncake's, which several engines share. It drops the least
// recently used object when full. A nil Store holds nothing.
type Store struct {
	mu      sync.Mutex
	objects *pool
}

// NewStore returns a store with room for that many of an engine's blocks or states, or nil for none.
func (c *Config) NewStore(objects int) *Store {
	if objects == 0 {
		return nil
	}
	return &Store{objects: newPool(objects, c.BlockTokens())}
}

func (s *Store) use(f func(*pool)) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		f(s.objects)
	}
}

func (s *Store) keepPrefix(c Content, length int) { s.use(func(p *pool) { p.keepPrefix(c, length) }) }

func (s *Store) keepState(key uint64) { s.use(func(p *pool) { p.keepState(key) }) }
