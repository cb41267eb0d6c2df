package schema

// The roles of a worker in a disaggregated cluster. One that does both has none.
const (
	Prefill = "prefill"
	Decode  = "decode"
)

// A ScrapeRow is one line of scrapes.jsonl: one scrape of one target.
type ScrapeRow struct {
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
	// Basis is what the simulator says of its worker, as JSON. run.json keeps that once.
	Basis string `json:"-"`
}

// A Rank is one of the engines of a server. Each has a cache of its own.
type Rank struct {
	Rank int `json:"dp_rank"`
	Figures
}

// Figures are what an engine says of itself. What it does not export is nil.
type Figures struct {
	// Counters. Of the Queries prompt tokens, Hits came from any cache or connector.
	Hits    *float64 `json:"cache_hits,omitempty"`
	Queries *float64 `json:"cache_queries,omitempty"`
	// These are the parts of Hits that were not in the engine's own pool. A peer
	// is another worker, and ExternalHits are those of a connector that names no tier.
	HostHits     *float64 `json:"host_hits,omitempty"`
	StorageHits  *float64 `json:"storage_hits,omitempty"`
	PeerHits     *float64 `json:"peer_hits,omitempty"`
	ExternalHits *float64 `json:"external_hits,omitempty"`
	Preemptions  *float64 `json:"preemptions,omitempty"`

	// Histograms, by the engine's own clock.
	TTFT    *Timing `json:"ttft_s,omitempty"`
	Queue   *Timing `json:"queue_time_s,omitempty"`
	Prefill *Timing `json:"prefill_time_s,omitempty"`

	// Gauges. KVUsage is from 0 to 1, and that of the fullest rank.
	KVUsage *float64 `json:"kv_usage,omitempty"`
	Running *float64 `json:"running,omitempty"`
	Waiting *float64 `json:"waiting,omitempty"`

	// BlockSize is the multiple of tokens on which a hit ends, and PoolTokens
	// what the KV pool of one rank holds.
	BlockSize  *float64 `json:"block_size,omitempty"`
	PoolTokens *float64 `json:"kv_cache_tokens,omitempty"`
}

// A Timing is the seconds that so many requests have taken together.
type Timing struct {
	Sum   float64 `json:"sum"`
	Count float64 `json:"count"`
}

// RelayAdvice explains what a RelayDetector has found.
const RelayAdvice = "answers with the pages of several workers in turn, as a router or a load balancer does; scrape each worker at its own address"

// A RelayDetector follows the rows of one target, to tell whether several
// processes take turns in answering there. The zero value is ready.
type RelayDetector struct {
	started, queries float64
	// Changes counts the rows that cannot be of the same process as the one before.
	Changes   int
	sawReturn bool
}

// Add takes the next row.
func (d *RelayDetector) Add(row *ScrapeRow) {
	if row.Error != "" {
		// A worker that restarts is away in between, and begins anew.
		d.started, d.queries = 0, 0
		return
	}
	queries := 0.0
	if row.Queries != nil {
		queries = *row.Queries
	}
	if queries < d.queries || d.started != 0 && row.StartedUnix != d.started {
		d.Changes++
	}
	// No restart goes back in time. A second allows for a clock that is set.
	d.sawReturn = d.sawReturn || row.StartedUnix != 0 && row.StartedUnix < d.started-1
	d.started, d.queries = row.StartedUnix, queries
}

// Relayed reports whether the rows changed more than a restart between two scrapes explains.
func (d *RelayDetector) Relayed() bool { return d.sawReturn || d.Changes > 2 }
