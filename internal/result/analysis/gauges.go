package analysis

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/schema"
)

// Gauges are one worker's readings over time, from KV snapshots or from scrapes.
type Gauges struct {
	Name string
	// Role is "prefill" or "decode" in a disaggregated cluster, where that is known.
	Role     string
	Scraped  bool
	Readings []Reading
}

// A Reading is a worker at one moment. What its source lacks is NaN.
type Reading struct {
	At float64
	// Held is the share of the KV pool that running requests hold, and Cached
	// the share that is free but still holds a prefix.
	Held, Cached float32
	Waiting      float32
}

// near returns the reading closest to a time, if it is recent enough to tell.
func (g *Gauges) near(at float64) (Reading, bool) {
	const stale = 2 // seconds
	if g == nil || len(g.Readings) == 0 {
		return Reading{}, false
	}
	i, _ := slices.BinarySearchFunc(g.Readings, at, func(r Reading, at float64) int { return cmp.Compare(r.At, at) })
	if i == len(g.Readings) || i > 0 && at-g.Readings[i-1].At < g.Readings[i].At-at {
		i--
	}
	return g.Readings[i], math.Abs(g.Readings[i].At-at) <= stale
}

func (g *Gauges) sort() {
	slices.SortStableFunc(g.Readings, func(a, b Reading) int { return cmp.Compare(a.At, b.At) })
}

func validateSnapshot(s *schema.Snapshot) error {
	hasBlocks := s.TotalBlocks > 0 && min(s.FreeBlocks, s.CachedBlocks) >= 0 && max(s.FreeBlocks, s.CachedBlocks) <= s.TotalBlocks
	if s.Unix <= 0 || s.Unix > 1e12 || !hasBlocks && s.DroppedRows <= 0 {
		return errors.New("t_unix or a count of blocks is missing or out of range")
	}
	return nil
}

func (a *analyzer) readSnapshots(engine *engineLog) {
	pool, log, within := &Gauges{}, a.Logs.KVSnapshots, a.span().padded()
	for _, path := range engine.snapshotFiles {
		for s := range rows(path, log, validateSnapshot) {
			if !log.keeps(within, s.Unix, s.DoneUnix, s.DroppedRows) {
				continue
			}
			total := float32(s.TotalBlocks)
			pool.Readings = append(pool.Readings, Reading{a.Since(s.Unix), 1 - float32(s.FreeBlocks)/total, float32(s.CachedBlocks) / total, float32(math.NaN())})
			engine.blocks = s.TotalBlocks
		}
	}
	pool.sort()
	engine.pool = pool
}
