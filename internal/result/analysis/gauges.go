package analysis

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
)

// Gauges are one worker's readings over time, from KV snapshots or from scrapes.
type Gauges struct {
	Name     string
	Scraped  bool
	Readings []Reading
}

// A Reading is a worker at one moment. What its source lacks is NaN.
type Reading struct {
	At float64
	// Held is the share of the KV pool that running requests hold, and Cached
	// the share that is free but still holds a prefix.
	Held, Cached float32
	FreeBlocks   float32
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

func validateSnapshot(s *folder.Snapshot) error {
	if s.Unix <= 0 || s.Unix > 1e12 || s.TotalBlocks <= 0 || min(s.FreeBlocks, s.CachedBlocks) < 0 || max(s.FreeBlocks, s.CachedBlocks) > s.TotalBlocks {
		return errors.New("t_unix or a count of blocks is missing or out of range")
	}
	return nil
}

func (a *analyzer) readSnapshots(path string, engine int32) {
	pool := &Gauges{Name: fmt.Sprintf("engine %d", engine)}
	for s := range rows(path, a.Logs.KVSnapshots, validateSnapshot) {
		total, free := float32(s.TotalBlocks), float32(s.FreeBlocks)
		pool.Readings = append(pool.Readings, Reading{a.Since(s.Unix), 1 - free/total, float32(s.CachedBlocks) / total, free, float32(math.NaN())})
	}
	pool.sort()
	a.pools[engine] = pool
}

func (a *analyzer) namePools() {
	for _, engine := range slices.Sorted(maps.Keys(a.pools)) {
		if worker, ok := a.engineWorker[engine]; ok && worker != None {
			a.pools[engine].Name = a.WorkerNames[worker]
		}
		a.Gauges = append(a.Gauges, a.pools[engine])
	}
	slices.SortStableFunc(a.Gauges, func(x, y *Gauges) int { return strings.Compare(x.Name, y.Name) })
}

// scraped is what the scrapes of one target add up to.
type scraped struct {
	Gauges
	role          string
	hits, queries counter
}

// A counter sums the growth of a Prometheus counter within the steady window.
type counter struct {
	last, at, growth float64
	started          bool
}

// add takes a reading. Growth across an edge of the window counts by its share of the time.
func (c *counter) add(value, at, from, to float64) {
	if inside := min(at, to) - max(c.at, from); c.started && inside > 0 {
		if value < c.last {
			c.last = 0 // the worker restarted
		}
		c.growth += (value - c.last) * inside / (at - c.at)
	}
	c.last, c.at, c.started = value, at, true
}

func validateScrape(row *folder.ScrapeRow) error {
	if row.Error != "" {
		return fmt.Errorf("%s: %s", row.URL, row.Error)
	}
	for _, value := range []*float64{&row.Unix, row.Hits, row.Queries, row.KVUsage, row.Waiting} {
		if value != nil && (*value < 0 || *value > 1e30) {
			return errors.New("a value is out of range")
		}
	}
	return nil
}

func (a *analyzer) readScrapes() {
	path := a.Path(folder.ScrapesFile)
	if !exists(path) {
		return
	}
	a.Logs.Scrapes = &Log{}
	byURL := make(map[string]*scraped)
	from, to := a.Summary.WarmupEndUnix, a.Summary.SteadyEndUnix
	for row := range rows(path, a.Logs.Scrapes, validateScrape) {
		s := byURL[row.URL]
		if s == nil {
			name := strings.TrimSuffix(strings.TrimSuffix(row.URL, "/metrics"), "/prometheus")
			s = &scraped{Gauges: Gauges{Name: name, Scraped: true}, role: row.Role}
			byURL[row.URL], a.scraped = s, append(a.scraped, s)
		}
		if row.Queries != nil {
			// SGLang exports no count of hits until it has had one.
			s.hits.add(stats.Or(row.Hits, 0), row.Unix, from, to)
			s.queries.add(*row.Queries, row.Unix, from, to)
		}
		nan := math.NaN()
		s.Readings = append(s.Readings, Reading{
			At: a.Since(row.Unix), Held: float32(stats.Or(row.KVUsage, nan)), Waiting: float32(stats.Or(row.Waiting, nan)),
			Cached: float32(nan), FreeBlocks: float32(nan),
		})
	}
	slices.SortFunc(a.scraped, func(x, y *scraped) int { return strings.Compare(x.Name, y.Name) })
	for _, s := range a.scraped {
		s.sort()
		a.Gauges = append(a.Gauges, &s.Gauges)
	}
}

// scrapedHitRatio is over the workers that prefill.
func (a *analyzer) scrapedHitRatio() *float64 {
	var hits, queries float64
	for _, s := range a.scraped {
		if s.role != scrape.Decode {
			hits, queries = hits+s.hits.growth, queries+s.queries.growth
		}
	}
	return stats.Ratio(hits, queries)
}

// scrapedByWorker returns each worker's scrapes, or nil. A router may name a
// worker without its scheme.
func (a *analyzer) scrapedByWorker() []*scraped {
	byHost := make(map[string]*scraped)
	for _, s := range a.scraped {
		byHost[ShortName(s.Name)] = s
	}
	targets := make([]*scraped, len(a.WorkerNames))
	for i, name := range a.WorkerNames {
		targets[i] = byHost[ShortName(name)]
	}
	return targets
}

// ShortName returns a worker's name without the scheme of its URL.
func ShortName(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "http://"), "https://")
}
