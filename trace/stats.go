package trace

import (
	"time"

	"github.com/turnload/turnload/internal/workload/describe"
	"github.com/turnload/turnload/metrics"
)

// A Size counts a trace, with its lengths as recorded.
type Size struct {
	// Sessions counts the top-level ones, and is nil if the format has none.
	Sessions  *int `json:"sessions"`
	Subagents int  `json:"subagents"`
	// Requests and the tokens include those of subagents.
	Requests     int   `json:"requests"`
	InputTokens  int64 `json:"total_input_tokens"`
	OutputTokens int64 `json:"total_output_tokens"`
}

// Size counts the trace.
func (t *Trace) Size() Size { return Size(describe.SizeOf(t.model())) }

// Stats describe a trace, with its lengths as recorded. What needs hash ids
// is nil without them.
type Stats struct {
	Format    string `json:"format"`
	Digest    string `json:"digest"`
	BlockSize *int   `json:"block_size"`
	Size
	SubagentRequests int `json:"subagent_requests"`
	MaxInputTokens   int `json:"max_input_tokens"`
	// People is how many the trace tells apart. It and Tasks are nil if the trace does not tell.
	People *int   `json:"people"`
	Tasks  *Tasks `json:"tasks"`
	// ByClass has the keys main, subagent and side_call, as far as they have requests.
	// ByModel is by the recorded names, and leaves out the requests that have none.
	ByClass map[string]Part `json:"by_class"`
	ByModel map[string]Part `json:"by_model"`
	// Start is the date of the first request, and nil if the trace has no dates.
	Start *time.Time `json:"start"`
	// SpanSeconds runs from the first request's start to the last one's.
	SpanSeconds float64 `json:"span_s"`
	// BusiestHour is nil if the trace is shorter, or does not say which sessions ran at one time.
	BusiestHour *Peak `json:"busiest_hour"`

	// IdealHitTokens is what a cache of prompts that never evicts would serve,
	// and WorkingSetTokens the rest of the input: what that cache would hold.
	IdealHitTokens   *int64   `json:"ideal_hit_tokens"`
	IdealHitRatio    *float64 `json:"ideal_hit_ratio"`
	WorkingSetTokens *int64   `json:"working_set_tokens"`
	// ProviderHitRatio is what the server behind a recording or a log reported.
	ProviderHitRatio *float64 `json:"provider_hit_ratio"`

	// Turns and LifeSeconds are over top-level sessions.
	Turns       metrics.Stats `json:"turns_stats"`
	LifeSeconds metrics.Stats `json:"session_life_stats_s"`
	// Input and Output are over requests, and NewTokens is how much a prompt
	// has grown since the turn that it answers, where it has not shrunk.
	Input     metrics.Stats `json:"input_tokens_stats"`
	NewTokens metrics.Stats `json:"new_tokens_stats"`
	Output    metrics.Stats `json:"output_tokens_stats"`
	// ThinkSeconds runs from a turn's finish to the next one's start, where
	// the trace tells. GapSeconds runs from start to start.
	ThinkSeconds metrics.Stats `json:"think_time_stats_s"`
	GapSeconds   metrics.Stats `json:"turn_gap_stats_s"`

	LongestSessions []LoadShare   `json:"longest_sessions"`
	ContextLimits   []ContextLoss `json:"context_limits"`
	Notes           []string      `json:"notes"`
}

// A Peak is the hour of a trace in which the most requests start.
type Peak struct {
	Requests int `json:"requests"`
	// SessionRate is the sessions a second that bring as many requests in the long run.
	SessionRate float64 `json:"session_rate"`
}

// A LoadShare is how much of the load the sessions with the most requests carry.
type LoadShare struct {
	// Percent of the sessions, rounded up, comes to Sessions.
	Percent      int     `json:"top_percent"`
	Sessions     int     `json:"sessions"`
	RequestShare float64 `json:"request_share"`
	InputShare   float64 `json:"input_share"`
}

// A ContextLoss is the turns whose prompt and reply exceed a context limit. A run compacts
// their sessions, and loses the turns only if it is told to skip them or the trace has no sessions.
type ContextLoss struct {
	Limit int     `json:"limit"`
	Turns int     `json:"turns_lost"`
	Share float64 `json:"share_lost"`
	// InputShare is their share of the input tokens.
	InputShare float64 `json:"input_share"`
}

// Tasks describes what people asked for, each from their message to the agent's last answer.
type Tasks struct {
	Count int `json:"count"`
	// Turns is over tasks, with the turns of their subagents.
	Turns metrics.Stats `json:"turns_stats"`
}

// A Part is the requests of one class or one model.
type Part struct {
	Requests     int   `json:"requests"`
	InputTokens  int64 `json:"total_input_tokens"`
	OutputTokens int64 `json:"total_output_tokens"`
}

// Stats describes the trace.
func (t *Trace) Stats() Stats {
	s := describe.StatsOf(t.model())
	return Stats{
		Format: s.Format, Digest: s.Digest, BlockSize: s.BlockSize, Size: Size(s.Size), SubagentRequests: s.SubagentRequests,
		MaxInputTokens: s.MaxInputTokens, Start: s.Start, SpanSeconds: s.SpanSeconds, BusiestHour: (*Peak)(s.BusiestHour),
		IdealHitTokens: s.IdealHitTokens, IdealHitRatio: s.IdealHitRatio, WorkingSetTokens: s.WorkingSetTokens, ProviderHitRatio: s.ProviderHitRatio,
		Turns: s.Turns, LifeSeconds: s.LifeSeconds, Input: s.Input, NewTokens: s.NewTokens, Output: s.Output,
		ThinkSeconds: s.ThinkSeconds, GapSeconds: s.GapSeconds, Notes: s.Notes,
		People: s.People, Tasks: (*Tasks)(s.Tasks), ByClass: convertParts(s.ByClass), ByModel: convertParts(s.ByModel),
		LongestSessions: convertEach(s.LongestSessions, func(top describe.LoadShare) LoadShare { return LoadShare(top) }),
		ContextLimits:   convertEach(s.ContextLimits, func(loss describe.ContextLoss) ContextLoss { return ContextLoss(loss) }),
	}
}

func convertParts(parts map[string]describe.Part) map[string]Part {
	if parts == nil {
		return nil
	}
	converted := make(map[string]Part, len(parts))
	for name, part := range parts {
		converted[name] = Part(part)
	}
	return converted
}

func convertEach[From, To any](list []From, convert func(From) To) []To {
	if list == nil {
		return nil
	}
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}
