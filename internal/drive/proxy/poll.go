package proxy

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/wire"
)

// pollMetrics reports a worker's load to the router until ctx ends. A page that
// cannot be read leaves the last reading to grow stale, and says nothing of the worker's health.
func (p *Proxy) pollMetrics(ctx context.Context, w *worker, interval time.Duration) {
	target := scrape.Target{Endpoint: w.pool.Endpoint(), TLS: p.config.TLS}
	target.Endpoint.Path += "/metrics"
	if key := p.config.authorization(); key != "" && target.Endpoint.BasicAuth() == "" {
		target.Headers = []wire.Header{{Name: "Authorization", Value: key}}
	}
	told, lastFailed, answers := false, false, int64(0)
	scrape.Poll(ctx, target, interval, func(row schema.ScrapeRow) {
		// A worker that is gone or still loading is no news, but one that serves between two failures is neither.
		serves := lastFailed && w.answers.Load() > answers
		switch {
		case row.Error == "":
			p.reportMetrics(w, &row)
		case !told && (!row.Down || serves):
			told = true
			p.notify(fmt.Sprintf("the policy lacks the load of %s while its /metrics cannot be read: %s", w, row.Error))
		}
		lastFailed, answers = row.Error != "", w.answers.Load()
	})
}

func (p *Proxy) reportMetrics(w *worker, row *schema.ScrapeRow) {
	now := time.Now()
	count := func(gauge *float64) int { return int(min(max(stats.Or(gauge, 0), 0), math.MaxInt32)) }
	report := func(rank *int, f schema.Figures) {
		p.router.Report(route.Place{Index: w.index, Rank: rank}, route.Metrics{
			Running: count(f.Running), Waiting: count(f.Waiting), KVUsage: min(max(stats.Or(f.KVUsage, 0), 0), 1), At: now,
		})
	}
	list := w.ranks.Load()
	if list == nil || len(list.numbers) < 2 {
		report(nil, row.Figures)
		return
	}
	for i, rank := range row.Ranks {
		switch {
		case len(row.Ranks) == len(list.numbers): // --data-parallel-size counts from 0, also on a node that serves later ranks
			report(&list.numbers[i], rank.Figures)
		case slices.Contains(list.numbers, rank.Rank):
			report(&rank.Rank, rank.Figures)
		}
	}
}
