package virtual

import (
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/units"
)

// stats are the counters of a worker's /metrics that a scrape keeps.
type stats struct {
	prompt, cached, fromHost, fromElsewhere float64
	ttft, queue, prefill                    schema.Timing
}

func observe(t *schema.Timing, d time.Duration) {
	t.Sum += d.Seconds()
	t.Count++
}

func (s *stats) countFirstToken(r *engine.Request, at time.Duration) {
	s.prompt += float64(r.Prompt)
	s.cached += float64(r.Cached)
	if r.FromHost {
		s.fromHost += float64(r.Loaded)
	} else {
		s.fromElsewhere += float64(r.Loaded)
	}
	observe(&s.ttft, at-r.Arrival)
}

func (s *stats) countFinished(r *engine.Request, firstToken time.Duration) {
	observe(&s.queue, r.Started-r.Queued)
	observe(&s.prefill, firstToken-r.Started)
}

// scrape reports what a scraper would read of each worker now.
func (c *Cluster) scrape() {
	for i, ranks := range c.ranks {
		row := schema.ScrapeRow{
			Unix: units.Unix(c.clock.Now()), URL: c.urls[i] + "/metrics", Figures: c.figures(ranks),
			Simulated: true, TimeScale: c.config.Simulator.Engine.Cost.Scale,
		}
		if i < c.config.PrefillWorkers {
			row.Role = schema.Prefill
		} else if c.config.Disaggregated() {
			row.Role = schema.Decode
		}
		for rank := 0; len(ranks) > 1 && rank < len(ranks); rank++ {
			row.Ranks = append(row.Ranks, schema.Rank{Rank: rank, Figures: c.figures(ranks[rank : rank+1])})
		}
		c.options.OnScrape(row)
	}
}

// figures sums over some ranks. The KV usage is that of the fullest.
func (c *Cluster) figures(ranks []*simEngine) schema.Figures {
	var sum stats
	var preemptions, usage, running, waiting float64
	add := func(to *schema.Timing, t schema.Timing) { to.Sum, to.Count = to.Sum+t.Sum, to.Count+t.Count }
	for _, w := range ranks {
		status := w.engine.Status()
		preemptions += float64(status.Preemptions)
		running += float64(len(status.Running))
		waiting += float64(status.Waiting)
		usage = max(usage, status.Usage())
		sum.prompt += w.stats.prompt
		sum.cached += w.stats.cached
		sum.fromHost += w.stats.fromHost
		sum.fromElsewhere += w.stats.fromElsewhere
		add(&sum.ttft, w.stats.ttft)
		add(&sum.queue, w.stats.queue)
		add(&sum.prefill, w.stats.prefill)
	}
	config := &c.config.Simulator.Engine
	return schema.Figures{
		Hits: &sum.cached, Queries: &sum.prompt, HostHits: &sum.fromHost, ExternalHits: &sum.fromElsewhere, Preemptions: &preemptions,
		TTFT: &sum.ttft, Queue: &sum.queue, Prefill: &sum.prefill, KVUsage: &usage, Running: &running, Waiting: &waiting,
		BlockSize: new(float64(config.BlockTokens())), PoolTokens: new(float64(config.PoolTokens())),
	}
}
