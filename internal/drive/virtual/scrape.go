package virtual

import (
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/units"
)

// scrape reports what a scraper would read of each worker now.
func (c *Cluster) scrape() {
	roleNames := map[route.Role]string{route.Prefill: schema.Prefill, route.Decode: schema.Decode}
	for _, s := range c.servers {
		row := schema.ScrapeRow{Unix: units.Unix(c.clock.Now()), URL: s.URL + "/metrics", Role: roleNames[s.Role]}
		if s.Fault != nil {
			row.Error, row.Down = s.Fault.Error(), true
		} else {
			row.Figures, row.Simulated, row.TimeScale = c.figures(s.ranks), true, c.config.Simulator.Engine.Cost.Scale
			for i := 0; len(s.ranks) > 1 && i < len(s.ranks); i++ {
				row.Ranks = append(row.Ranks, schema.Rank{Rank: i, Figures: c.figures(s.ranks[i : i+1])})
			}
		}
		c.options.OnScrape(row)
	}
}

// figures sums over some ranks. The KV usage is that of the fullest.
func (c *Cluster) figures(ranks []*rank) schema.Figures {
	// One allocation holds all that the figures point to.
	var sum struct {
		prompt, cached, fromHost, external, preemptions, usage, running, waiting, block, pool float64
		latencies                                                                             [worker.LatencyCount]schema.Timing
	}
	for _, r := range ranks {
		counters := r.Counters()
		sum.prompt += float64(counters.PromptTokens)
		sum.cached += float64(counters.CachedTokens)
		sum.fromHost += float64(counters.Loaded[engine.FromHost])
		sum.external += float64(counters.Loaded[engine.FromExternal])
		sum.preemptions += float64(counters.Preemptions)
		sum.running += float64(len(counters.Running))
		sum.waiting += float64(r.Waiting(c.now()))
		sum.usage = max(sum.usage, counters.Usage())
		for kind, timing := range counters.Latencies {
			sum.latencies[kind].Sum += timing.Sum
			sum.latencies[kind].Count += timing.Count
		}
	}
	config := &c.config.Simulator.Engine
	sum.block, sum.pool = float64(config.BlockTokens()), float64(config.PoolTokens())
	return schema.Figures{
		Hits: &sum.cached, Queries: &sum.prompt, HostHits: &sum.fromHost, ExternalHits: &sum.external, Preemptions: &sum.preemptions,
		TTFT: &sum.latencies[worker.TTFT], Queue: &sum.latencies[worker.Queue], Prefill: &sum.latencies[worker.Prefill],
		KVUsage: &sum.usage, Running: &sum.running, Waiting: &sum.waiting, BlockSize: &sum.block, PoolTokens: &sum.pool,
	}
}
