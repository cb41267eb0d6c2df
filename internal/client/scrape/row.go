package scrape

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
)

func fill(r *schema.ScrapeRow, series Series) {
	r.Figures = series.Figures()
	if r.Figures == (schema.Figures{}) {
		r.Error = "the page has no series of a known engine; scrape the workers, not their router"
		return
	}
	r.Router = len(series[dynamoActive]) > 0 || len(series.by(serverLabel)) > 1
	if !r.Router {
		r.Ranks = series.ranks()
	}
	r.Role = cmp.Or(r.Role, series.role())
	r.StartedUnix = stats.Or(series.highest(processStart), 0)
	r.Simulated = len(series[simLateness]) > 0
	r.TimeScale = stats.Or(series.highest(simTimeScale), 0)
	for _, sample := range series[simWorker] {
		r.Basis = sample.Labels["basis"]
	}
}

// rankLabel is vLLM's or SGLang's name of a sample's data-parallel rank.
func rankLabel(s Sample) string { return cmp.Or(s.Labels["engine"], s.Labels["dp_rank"]) }

// serverLabel names a sample's worker on a page that a router has put together.
func serverLabel(s Sample) string { return cmp.Or(s.Labels["worker_addr"], s.Labels["server"]) }

// by splits a page by a label, and leaves out the samples without it.
func (s Series) by(label func(Sample) string) map[string]Series {
	parts := make(map[string]Series)
	for name, samples := range s {
		for _, sample := range samples {
			value := label(sample)
			if value == "" {
				continue
			}
			if parts[value] == nil {
				parts[value] = make(Series)
			}
			parts[value][name] = append(parts[value][name], sample)
		}
	}
	return parts
}

func (s Series) ranks() []schema.Rank {
	var ranks []schema.Rank
	for label, part := range s.by(rankLabel) {
		if rank, err := strconv.Atoi(label); err == nil {
			ranks = append(ranks, schema.Rank{Rank: rank, Figures: part.Figures()})
		}
	}
	if len(ranks) < 2 {
		return nil
	}
	slices.SortFunc(ranks, func(a, b schema.Rank) int { return cmp.Compare(a.Rank, b.Rank) })
	return ranks
}

// role returns the part that an SGLang server plays in a disaggregated cluster.
func (s Series) role() string {
	types := slices.Collect(maps.Keys(s.by(func(s Sample) string { return s.Labels["engine_type"] })))
	if len(types) == 1 && (types[0] == schema.Prefill || types[0] == schema.Decode) {
		return types[0]
	}
	return ""
}
