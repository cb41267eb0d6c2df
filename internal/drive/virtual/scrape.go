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
	var prompt, cached, fromHost, external, preemptions, usage, running, waiting float64
	var latencies [worker.LatencyCount]schema.Timing
	for _, r := range ranks {
		counters := r.Counters()
		prompt += float64(counters.PromptTokens)
		cached += float64(counters.CachedTokens)
		fromHost += float64(counters.Loaded[engine.FromHost])
		external += float64(counters.Loaded[engine.FromExternal])
		preemptions += float64(counters.Preemptions)
		running += float64(len(counters.Running))
		waiting += float64(r.Waiting(c.now()))
		usage = max(usage, counters.Usage())
		for kind, timing := range counters.Latencies {
			latencies[kind].Sum += timing.Sum
			latencies[kind].Count += timing.Count
		}
	}
	config := &c.config.Simulator.Engine
	return schema.Figures{
		Hits: &cached, Queries: &prompt, HostHits: &fromHost, ExternalHits: &external, Preemptions: &preemptions,
		TTFT: &latencies[worker.TTFT], Queue: &latencies[worker.Queue], Prefill: &latencies[worker.Prefill],
		KVUsage: &usage, Running: &running, Waiting: &waiting,
		BlockSize: new(float64(config.BlockTokens())), PoolTokens: new(float64(config.PoolTokens())),
	}
}
