// Package schema defines the rows of the logs that routers, engines and scrapers
// write. It imports no other package of turnload, so every layer can use it.
package schema

import (
	"bytes"
	"encoding/json"
	"strconv"
)

// Load is what a worker has in flight.
type Load struct {
	NumRequests int `json:"num_requests"`
	// OngoingTokens is the length of those requests' prompts.
	OngoingTokens int `json:"ongoing_tokens"`
	// PendingPrefillTokens is the uncached part of the prompts that have no first token yet.
	PendingPrefillTokens int `json:"pending_prefill_tokens"`
}

// A WorkerState is the state of one worker, as the proxy believes it to be.
type WorkerState struct {
	// Index counts servers from 0, prefill before decode. The ranks of a server share it.
	Index int    `json:"idx"`
	URL   string `json:"url"`
	// Rank is the data-parallel rank, if the server at URL has several.
	Rank *int `json:"dp_rank,omitempty"`
	Load
	CachedBlocks int `json:"cached_blocks"`
	// Down reports that the worker gets no new requests.
	Down bool `json:"down,omitempty"`
}

// A Candidate is a worker as one request found it, before it added its own load.
type Candidate struct {
	WorkerState
	// CacheHit is how many of the prompt's tokens the worker's shadow cache holds.
	CacheHit int `json:"cache_hit"`
	// These two are logged under every policy. Scores has those that only the policy in use gives.
	LinearScore  float64            `json:"linear_score"`
	LMetricScore float64            `json:"lmetric_score"`
	Scores       map[string]float64 `json:"scores,omitempty"`
}

// SetScore adds a named score, which must be finite.
func (c *Candidate) SetScore(name string, score float64) {
	if c.Scores == nil {
		c.Scores = make(map[string]float64)
	}
	c.Scores[name] = score
}

// A Decision says by which rule of its policy a worker was chosen.
type Decision string

// An Outcome is how a request ended at the proxy.
type Outcome string

// The outcomes.
const (
	Finished  Outcome = "finished"  // a successful answer was relayed to its end
	Failed    Outcome = "failed"    // an error status, from a worker or from the proxy
	Cut       Outcome = "cut"       // the worker broke off its answer
	Abandoned Outcome = "abandoned" // the client left
)

// A BreakdownRow is one line of the breakdown log: where a request went, and why. Times
// are Unix seconds, and what is unknown is nil.
type BreakdownRow struct {
	RequestID string  `json:"request_id"`
	SessionID *string `json:"session_id"`
	// Policy is the routing policy, or in a disaggregated cluster the prefill routing.
	Policy   string   `json:"policy"`
	Decision Decision `json:"decision"`
	// In a disaggregated cluster the chosen worker is the prefill worker, where the cache is.
	ChosenIndex int      `json:"chosen_idx"`
	ChosenURL   string   `json:"chosen_url"`
	ChosenRank  *int     `json:"chosen_dp_rank,omitempty"`
	ChosenScore *float64 `json:"chosen_score"`

	InputLength int `json:"input_length"`
	// CacheHit is the shadow cache's estimate, in tokens, and not the worker's report.
	CacheHit      int      `json:"cache_hit"`
	CacheRatio    float64  `json:"cache_ratio"`
	AffinityIndex *int     `json:"affinity_idx"`
	AffinityRank  *int     `json:"affinity_dp_rank,omitempty"`
	MeanRequests  float64  `json:"avg_num_requests"`
	FallbackScore *float64 `json:"fallback_score"`
	TieBreakUsed  bool     `json:"tie_break_used"`

	DecidedAt    float64  `json:"t_decision_unix"`
	FirstTokenAt *float64 `json:"t_first_token_unix"`
	DoneAt       float64  `json:"t_done_unix"`
	Outcome      Outcome  `json:"outcome"`
	// Status is the HTTP status that the client was given, nil if it left before.
	Status *int `json:"http_status"`

	// Disaggregation is nil unless prefill and decode ran on different workers.
	*Disaggregation
	Candidates []Candidate `json:"candidates"`
}

// Disaggregation is the part of a BreakdownRow that only a disaggregated request has.
type Disaggregation struct {
	PrefillIndex int    `json:"prefill_idx"`
	PrefillURL   string `json:"prefill_url"`
	// PrefillRank is the data-parallel rank, if the server has several or the connector is mooncake.
	PrefillRank *int   `json:"prefill_dp_rank,omitempty"`
	DecodeIndex int    `json:"decode_idx"`
	DecodeURL   string `json:"decode_url"`
	DecodeRank  *int   `json:"decode_dp_rank,omitempty"`
	// DecodePolicy and DecodeDecision are empty under the default, which takes the decode workers in turn.
	DecodePolicy   string   `json:"decode_policy,omitempty"`
	DecodeDecision Decision `json:"decode_decision,omitempty"`
	// PrefillCachedTokens is what the prefill worker reported. A decode worker
	// counts transferred tokens as cached, so only this figure tells of reuse.
	PrefillCachedTokens *int     `json:"prefill_cached_tokens"`
	PrefillDoneAt       *float64 `json:"t_prefill_done_unix"`
}

// A Placement reads from a BreakdownRow only where its request ran. That keeps a
// large log quick, and the log of another proxy readable, whatever its other
// keys hold and however it spells a number.
type Placement struct {
	RequestID           string      `json:"request_id"`
	Policy              string      `json:"policy"`
	ChosenIndex         json.Number `json:"chosen_idx"`
	ChosenURL           string      `json:"chosen_url"`
	ChosenRank          json.Number `json:"chosen_dp_rank"`
	DecidedAt           json.Number `json:"t_decision_unix"`
	PrefillURL          string      `json:"prefill_url"`
	DecodeRank          json.Number `json:"decode_dp_rank"`
	DecodeIndex         json.Number `json:"decode_idx"`
	DecodeURL           string      `json:"decode_url"`
	PrefillCachedTokens json.Number `json:"prefill_cached_tokens"`
	PrefillDoneAt       json.Number `json:"t_prefill_done_unix"`
	Down                DownWorkers `json:"candidates"`
}

// Placement returns what would be read of the row, but for the time of its decision.
func (r *BreakdownRow) Placement() Placement {
	p := Placement{RequestID: r.RequestID, Policy: r.Policy, ChosenIndex: number(&r.ChosenIndex), ChosenURL: r.ChosenURL, ChosenRank: number(r.ChosenRank)}
	if d := r.Disaggregation; d != nil {
		p.PrefillURL, p.PrefillCachedTokens, p.PrefillDoneAt = d.PrefillURL, number(d.PrefillCachedTokens), number(d.PrefillDoneAt)
		p.DecodeURL, p.DecodeIndex, p.DecodeRank = d.DecodeURL, number(&d.DecodeIndex), number(d.DecodeRank)
	}
	for i := range r.Candidates {
		if r.Candidates[i].Down {
			p.Down = append(p.Down, r.Candidates[i].WorkerState)
		}
	}
	return p
}

func number[T int | float64](value *T) json.Number {
	if value == nil {
		return ""
	}
	return json.Number(strconv.FormatFloat(float64(*value), 'f', -1, 64))
}

// DownWorkers are those candidates of a BreakdownRow that were down.
type DownWorkers []WorkerState

// UnmarshalJSON decodes the candidates only if one may be down, as they are most of a row.
func (d *DownWorkers) UnmarshalJSON(data []byte) error {
	if !bytes.Contains(data, []byte(`"down"`)) {
		return nil
	}
	var candidates []WorkerState
	_ = json.Unmarshal(data, &candidates) // another proxy's candidates may be anything
	for _, candidate := range candidates {
		if candidate.Down {
			*d = append(*d, candidate)
		}
	}
	return nil
}
