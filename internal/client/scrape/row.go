package scrape

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/turnload/turnload/internal/stats"
)

// A Row is one scrape of one target.
type Row struct {
	Unix float64 `json:"t_unix"`
	URL  string  `json:"url"`
	// Role is the target's, or else the one that the page states.
	Role  string `json:"role,omitempty"`
	Error string `json:"error,omitempty"`
	// Down reports that the error is that of a server that is gone or failing.
	Down bool `json:"down,omitempty"`

	// Figures are those of the whole page, and Ranks those of each data-parallel
	// rank, if it has several.
	Figures
	Ranks []Rank `json:"ranks,omitempty"`

	// StartedUnix tells one process from another.
	StartedUnix float64 `json:"process_start_unix,omitempty"`
	// Router marks a page that speaks for the workers behind a router.
	Router bool `json:"router,omitempty"`
	// Simulated marks a page of turnload's simulator, whose times take TimeScale
	// of their real length.
	Simulated bool    `json:"simulated,omitempty"`
	TimeScale float64 `json:"time_scale,omitempty"`
}

// A Rank is one of the engines of a server. Each has a cache of its own.
type Rank struct {
	Rank int `json:"dp_rank"`
	Figures
}

func (r *Row) fill(series Series) {
	r.Figures = series.Figures()
	if r.Figures == (Figures{}) {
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

func (s Series) ranks() []Rank {
	var ranks []Rank
	for label, part := range s.by(rankLabel) {
		if rank, err := strconv.Atoi(label); err == nil {
			ranks = append(ranks, Rank{rank, part.Figures()})
		}
	}
	if len(ranks) < 2 {
		return nil
	}
	slices.SortFunc(ranks, func(a, b Rank) int { return cmp.Compare(a.Rank, b.Rank) })
	return ranks
}

// role returns the part that an SGLang server plays in a split cluster.
func (s Series) role() string {
	types := slices.Collect(maps.Keys(s.by(func(s Sample) string { return s.Labels["engine_type"] })))
	if len(types) == 1 && (types[0] == Prefill || types[0] == Decode) {
		return types[0]
	}
	return ""
}
