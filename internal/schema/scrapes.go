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
