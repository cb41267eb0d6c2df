package engine

import (
	"sync"
	"time"
)

// TierConfig describes the KV that an engine keeps outside its pool.
type TierConfig struct {
	HostBytes            int64 `json:"kv_offloading_bytes" flag:"kv-offloading-size" unit:"GiB" range:"0..1048576" arg:"GiB" help:"GiB of host memory in which each engine keeps prompts' KV (default: none)"`
	RecomputeFailedLoads bool  `json:"recompute_failed_loads" flag:"kv-load-failure-policy" choices:"fail,recompute" hidden:"run" help:"when the store lacks an object: fail or recompute"`
}

// HostBlocks returns the number of blocks that host memory holds.
func (c *Config) HostBlocks() int {
	if c.HostBytes == 0 {
		return 0
	}
	return int(c.HostBytes / int64(c.BlockTokens()*c.Cost.KVBytesPerToken))
}

// HostTokens returns the number of tokens that host memory holds.
func (c *Config) HostTokens() int { return c.HostBlocks() * c.BlockTokens() }

// A Source is where cached tokens came from, by vLLM's label for it.
type Source string

// The sources outside the pool. A prefill worker counts as external.
const (
	FromHost     Source = "host"
	FromExternal Source = "external_unspecified"
)

// A Tier is a cache outside the pool. It is offered each block as soon as that is computed.
type Tier struct {
	Source Source
	Store  *Store
	Link   *Link
	// An External tier is a service such as Mooncake's store. It outlives the engine, and
	// keeps the blocks of replies too. vLLM's own offloading keeps only those of prompts.
	External bool
}

// A Link carries loads to the GPU one after the other, while steps go on.
type Link struct {
	GBps   float64
	freeAt time.Duration // when it has carried the loads under way
}

// tiers returns host memory and the external store, or those of them that there are.
func (c *Config) tiers(external *Store, network *Link) (tiers []Tier) {
	if host := c.NewStore(c.HostBlocks()); host != nil {
		tiers = append(tiers, Tier{Source: FromHost, Store: host, Link: &Link{GBps: c.Cost.HostGBps}})
	}
	if external != nil {
		tiers = append(tiers, Tier{Source: FromExternal, Store: external, Link: network, External: true})
	}
	return tiers
}

// reach returns how many of r's tokens the tier keeps, if they are computed.
func (t *Tier) reach(r *Request) int {
	if t.External {
		return r.Prompt + r.MaxTokens
	}
	return r.Prompt
}

// A Store holds a tier's blocks and checkpoints, and drops the least recently used
// when it is full. Engines on different goroutines may share one.
type Store struct {
	mu      sync.Mutex
	objects *pool
}

// NewStore returns a store with room for that many blocks, or nil for none.
func (c *CacheConfig) NewStore(objects int) *Store {
	if objects == 0 {
		return nil
	}
	return &Store{objects: newPool(objects, c.BlockTokens())}
}

func (s *Store) use(f func(*pool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(s.objects)
}

func (s *Store) keepPrefix(c Content, length int) { s.use(func(p *pool) { p.keepPrefix(c, length) }) }

func (s *Store) clear() { s.use(func(p *pool) { *p = *newPool(p.size, p.blockTokens) }) }
