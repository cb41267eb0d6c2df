package analysis

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
)

// Scraped is what the scrapes show of the cluster, beside its figures.
type Scraped struct {
	// TimeScale is the factor that a simulator states for its times, or 0.
	TimeScale float64
	// Of the servers that prefill, the idle ones read no prompt in the steady window.
	Prefillers, IdlePrefillers int
	// HasRanks reports a server with several data-parallel ranks.
	HasRanks bool
	// LargeBatches are beyond those on which the engine profile was measured.
	LargeBatches worker.Excess
	Unused       []UnusedScrape
}

// An UnusedScrape is a scraped URL that is ignored. Unless a router relays it, it never answered.
type UnusedScrape struct {
	Name, FirstError string
	// A router relays the pages of several workers in turn, or that of one, which counts only FirstTokens.
	RelaysInTurn, RelaysOneWorker bool
	FirstTokens                   int
}

// scraped is what the scrapes of one server, or of one of its ranks, add up to.
type scraped struct {
	Gauges
	hits, queries                 counter
	host, storage, peer, external counter
	ttft, queue, prefill          histogram
	block, poolTokens             float64
}

// A scrapedServer is all the scrapes of one URL.
type scrapedServer struct {
	scraped
	ranks  map[int32]*scraped
	router bool
	relay  schema.RelayDetector
	// health is, for each scrape that tells, whether the server was there.
	health            []healthCheck
	rows, failed      int
	firstError        string
	simulated         bool
	timeScale         float64
	timesFirstTokens  bool
	firstTokenReports []firstTokenReport
}

// A firstTokenReport is the first tokens that a server made between the scrape at a time and the one before.
type firstTokenReport struct{ at, sum, count float64 }

// A counter sums the growth of a Prometheus counter: in total, and within the steady window.
type counter struct {
	last, at      float64
	total, growth float64
	started       bool
}

// add takes a reading, and returns the growth since the one before. Growth
// across an edge of the window counts by its share of the time.
func (c *counter) add(value, at float64, steady span) (grown float64) {
	// A sum of seconds falls by this much if its parts are added in another order.
	const rounding = 1e-12
	if value < c.last*(1-rounding) {
		c.last = 0 // the worker restarted
	}
	if c.started {
		grown = max(0, value-c.last)
	}
	c.total += grown
	if inside := min(at, steady.to) - max(c.at, steady.from); inside > 0 {
		c.growth += grown * inside / (at - c.at)
	}
	c.last, c.at, c.started = value, at, true
	return grown
}

// A histogram follows the sum and the count of a Prometheus histogram.
type histogram struct{ sum, count counter }

// add takes a reading. SGLang exports no histogram until it has had a value.
func (h *histogram) add(timing *schema.Timing, at float64, steady span) firstTokenReport {
	value := stats.Or(timing, schema.Timing{})
	return firstTokenReport{at, h.sum.add(value.Sum, at, steady), h.count.add(value.Count, at, steady)}
}

func (s *scraped) add(f *schema.Figures, at float64, steady span) firstTokenReport {
	// Nor does it export a counter before its first count.
	s.hits.add(stats.Or(f.Hits, 0), at, steady)
	s.queries.add(stats.Or(f.Queries, 0), at, steady)
	s.host.add(stats.Or(f.HostHits, 0), at, steady)
	s.storage.add(stats.Or(f.StorageHits, 0), at, steady)
	s.peer.add(stats.Or(f.PeerHits, 0), at, steady)
	s.external.add(stats.Or(f.ExternalHits, 0), at, steady)
	s.queue.add(f.Queue, at, steady)
	s.prefill.add(f.Prefill, at, steady)
	s.block, s.poolTokens = stats.Or(f.BlockSize, s.block), stats.Or(f.PoolTokens, s.poolTokens)
	nan := math.NaN()
	s.Readings = append(s.Readings, Reading{at, float32(stats.Or(f.KVUsage, nan)), float32(nan), float32(stats.Or(f.Waiting, nan))})
	return s.ttft.add(f.TTFT, at, steady)
}

func (server *scrapedServer) add(row *schema.ScrapeRow, at float64, steady span) {
	server.rows++
	server.relay.Add(row)
	server.Role = cmp.Or(server.Role, row.Role)
	if row.Error == "" || row.Down {
		server.health = append(server.health, healthCheck{at, !row.Down})
	}
	if row.Error != "" {
		server.failed, server.firstError = server.failed+1, cmp.Or(server.firstError, row.Error)
		return
	}
	server.router, server.simulated, server.timeScale = row.Router, row.Simulated, row.TimeScale
	server.timesFirstTokens = server.timesFirstTokens || row.TTFT != nil
	if report := server.scraped.add(&row.Figures, at, steady); report.count > 0 {
		server.firstTokenReports = append(server.firstTokenReports, report)
	}
	for _, rank := range row.Ranks {
		id := WorkerID{server.Name, tokens(rank.Rank)}
		if server.ranks[id.Rank] == nil {
			server.ranks[id.Rank] = &scraped{Gauges: Gauges{Name: id.String(), Scraped: true}}
		}
		server.ranks[id.Rank].add(&rank.Figures, at, steady)
	}
}

func validateScrape(row *schema.ScrapeRow) error {
	valid := row.Unix >= 0 && row.Unix <= 1e12 && inRange(&row.Figures)
	for _, rank := range row.Ranks {
		valid = valid && inRange(&rank.Figures)
	}
	if !valid {
		return errors.New("a value is out of range")
	}
	return nil
}

func inRange(f *schema.Figures) bool {
	values := []*float64{f.Hits, f.Queries, f.HostHits, f.StorageHits, f.PeerHits, f.ExternalHits, f.KVUsage, f.Waiting, f.BlockSize, f.PoolTokens}
	for _, timing := range []*schema.Timing{f.TTFT, f.Queue, f.Prefill} {
		if timing != nil {
			values = append(values, &timing.Sum, &timing.Count)
		}
	}
	return !slices.ContainsFunc(values, func(value *float64) bool { return value != nil && (*value < 0 || *value > 1e30) })
}

func (a *analyzer) readScrapes() {
	path := a.Path(folder.ScrapesFile)
	if !files.Exists(path) {
		return
	}
	a.Logs.Scrapes = &Log{}
	for row := range rows(path, a.Logs.Scrapes, validateScrape) {
		a.addScrape(row)
	}
}

// addScrape takes a row that has been counted.
func (a *analyzer) addScrape(row *schema.ScrapeRow) {
	if log := a.Logs.Scrapes; row.Error != "" {
		log.Rows--
		log.count(fmt.Errorf("%s: %s", row.URL, row.Error))
	}
	server := a.scrapedAt[row.URL]
	if server == nil {
		name := strings.TrimSuffix(strings.TrimSuffix(row.URL, "/metrics"), "/prometheus")
		server = &scrapedServer{scraped: scraped{Gauges: Gauges{Name: name, Scraped: true}}, ranks: make(map[int32]*scraped)}
		a.scrapedAt[row.URL] = server
	}
	server.add(row, a.Since(row.Unix), a.steady())
	a.countBatches(row)
}

func (a *analyzer) describeScrapes() {
	for _, url := range slices.Sorted(maps.Keys(a.scrapedAt)) {
		a.addServer(a.scrapedAt[url])
	}
	// Workers without a role prefill if others decode.
	if a.decoders != nil {
		for _, server := range a.prefillers {
			server.Role = cmp.Or(server.Role, schema.Prefill)
		}
	}
	idle := func(server *scrapedServer) bool { return server.queries.started && server.queries.growth == 0 }
	a.Scraped.Prefillers, a.Scraped.IdlePrefillers = len(a.promptReaders()), stats.Count(a.promptReaders(), idle)
}

// countBatches weighs each scrape of an engine by its running requests, so that idle workers dilute nothing.
func (a *analyzer) countBatches(row *schema.ScrapeRow) {
	fit, engines := a.Facts.ProfileFit(), row.Ranks
	if fit == nil || row.Unix < stats.Or(a.WarmupEndUnix, math.Inf(1)) {
		return
	}
	if len(engines) == 0 {
		engines = []schema.Rank{{Figures: row.Figures}}
	}
	for _, engine := range engines {
		running := stats.Or(engine.Running, 0)
		a.Scraped.LargeBatches.Add(running, running, fit.Measured.MaxRunning)
	}
}

func (a *analyzer) addServer(server *scrapedServer) {
	server.sort()
	for _, rank := range server.ranks {
		rank.sort()
	}
	// A worker that computes next to nothing, and gets the rest from its peers, only decodes.
	if server.Role == "" && server.peer.total > 0 && server.hits.total > 0.99*server.queries.total {
		server.Role = schema.Decode
	}
	inTurn, oneWorker := server.relay.Relayed(), a.showsOnlyAPart(server)
	switch {
	case inTurn || oneWorker || server.failed == server.rows:
		a.Scraped.Unused = append(a.Scraped.Unused, UnusedScrape{server.Name, server.firstError, inTurn, oneWorker, int(server.ttft.count.total)})
	case server.router:
		a.routers = append(a.routers, server)
	default:
		a.servers = append(a.servers, server)
		if server.Role == schema.Decode {
			a.decoders = append(a.decoders, server)
		} else {
			a.prefillers = append(a.prefillers, server)
		}
		a.Scraped.TimeScale = cmp.Or(a.Scraped.TimeScale, server.timeScale)
		a.Scraped.HasRanks = a.Scraped.HasRanks || len(server.ranks) > 1
	}
	a.Simulated = a.Simulated || server.simulated
}

// showsOnlyAPart reports a scraped endpoint whose page misses many of the requests that it answered.
func (a *analyzer) showsOnlyAPart(server *scrapedServer) bool {
	if !server.timesFirstTokens || server.failed > 0 || len(a.Endpoints) != 1 || address(a.Endpoints[0]) != address(server.Name) {
		return false
	}
	scraped := span{server.Readings[0].At, server.Readings[len(server.Readings)-1].At}
	answered := stats.Count(a.Requests, func(r *Request) bool { return r.OK && scraped.holds(r.Dispatch) && scraped.holds(r.Finish) })
	return server.ttft.count.total < 0.9*float64(answered)-2
}

// steady returns the steady window, from the start of the run.
func (run *Run) steady() span {
	return span{run.Since(run.Facts.WarmupEndUnix), run.Since(run.Facts.SteadyEndUnix)}
}

// promptReaders returns the servers that count each prompt once: the workers
// that prefill, or else their routers.
func (a *analyzer) promptReaders() []*scrapedServer {
	if slices.ContainsFunc(a.prefillers, func(server *scrapedServer) bool { return server.queries.total > 0 }) || a.routers == nil {
		return a.prefillers
	}
	return a.routers
}

// scrapedShare returns a counter's share of the prompt tokens of the steady window.
func (a *analyzer) scrapedShare(of func(*scrapedServer) counter) *float64 {
	var part, queries float64
	for _, server := range a.promptReaders() {
		part, queries = part+of(server).growth, queries+server.queries.growth
	}
	if part > queries {
		return nil
	}
	return stats.Ratio(part, queries)
}

func (a *analyzer) scrapedHitRatio() *float64 {
	return a.scrapedShare(func(s *scrapedServer) counter { return s.hits })
}

// Tiers says where hits came from, as shares of the prompt tokens, by the workers' counters.
type Tiers struct {
	// GPU is the engine's own pool, Peer another worker, and External a connector that names no tier.
	GPU      float64 `json:"gpu"`
	Host     float64 `json:"host"`
	Storage  float64 `json:"storage"`
	Peer     float64 `json:"peer"`
	External float64 `json:"external"`
}

// scrapedTiers is nil unless a hit came from outside the pool.
func (a *analyzer) scrapedTiers() *Tiers {
	share := func(of func(*scrapedServer) counter) float64 { return stats.Or(a.scrapedShare(of), 0) }
	tiers := &Tiers{
		Host:     share(func(s *scrapedServer) counter { return s.host }),
		Storage:  share(func(s *scrapedServer) counter { return s.storage }),
		Peer:     share(func(s *scrapedServer) counter { return s.peer }),
		External: share(func(s *scrapedServer) counter { return s.external }),
	}
	outside := tiers.Host + tiers.Storage + tiers.Peer + tiers.External
	if outside == 0 {
		return nil
	}
	tiers.GPU = max(0, stats.Or(a.scrapedHitRatio(), 0)-outside)
	return tiers
}

// serverOf returns the scraped server of a worker, or nil.
func (a *analyzer) serverOf(worker int32) *scrapedServer {
	wanted := address(a.WorkerIDs[worker].Server)
	for _, server := range a.servers {
		if address(server.Name) == wanted {
			return server
		}
	}
	return nil
}

// scrapeOf returns the scrapes of a worker, or of its whole server if its rank is not known.
func (a *analyzer) scrapeOf(worker int32) *scraped {
	server := a.serverOf(worker)
	if server == nil {
		return nil
	}
	return cmp.Or(server.ranks[a.WorkerIDs[worker].Rank], &server.scraped)
}

// hasHiddenRanks reports whether a worker is a server with several caches, of which nothing tells the one.
func (a *analyzer) hasHiddenRanks(worker int32) bool {
	server := a.serverOf(worker)
	return server != nil && len(server.ranks) > 1 && a.WorkerIDs[worker].Rank == None
}
