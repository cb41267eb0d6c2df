package trace

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/workload"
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
func (t *Trace) Size() Size { return sizeOf(t.model()) }

func sizeOf(w *workload.Trace) Size {
	totals := w.Totals()
	size := Size{Subagents: totals.Subagents, Requests: totals.Requests}
	if !w.Sessionless {
		size.Sessions = &totals.Sessions
	}
	for turn := range w.AllTurns() {
		size.InputTokens += int64(turn.Input)
		size.OutputTokens += int64(turn.Output)
	}
	return size
}

// Stats describe a trace, with its lengths as recorded. What needs hash ids
// is nil without them.
type Stats struct {
	Format    string `json:"format"`
	Digest    string `json:"digest"`
	BlockSize *int   `json:"block_size"`
	Size
	SubagentRequests int `json:"subagent_requests"`
	MaxInputTokens   int `json:"max_input_tokens"`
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

// A ContextLoss is the turns whose prompt and reply exceed a context limit.
type ContextLoss struct {
	Limit int     `json:"limit"`
	Turns int     `json:"turns_lost"`
	Share float64 `json:"share_lost"`
}

// Stats describes the trace.
func (t *Trace) Stats() Stats {
	w := t.model()
	requests := w.InTimeOrder()
	if len(requests) == 0 {
		return Stats{}
	}
	s := Stats{
		Format: w.Format, Digest: w.Digest, Size: sizeOf(w), Notes: append([]string{}, w.Notes...),
		SpanSeconds: (requests[len(requests)-1].Start - requests[0].Start).Seconds(), BusiestHour: busiestHour(w, requests),
	}
	if !w.Origin.IsZero() {
		s.Start = new(w.Origin.Add(requests[0].Start).UTC())
	}
	if w.BlockSize > 0 {
		hits := idealHits(requests, w.BlockSize)
		s.BlockSize, s.IdealHitTokens, s.WorkingSetTokens = new(w.BlockSize), &hits, new(s.InputTokens-hits)
		s.IdealHitRatio = new(share(hits, s.InputTokens))
	}
	if w.ProviderHitRatio != nil {
		s.ProviderHitRatio = new(*w.ProviderHitRatio)
	}
	s.describeSessions(w)
	s.describeTurns(w)
	for _, limit := range []int{8 << 10, 32 << 10, 64 << 10, 128 << 10, 200_000, 256 << 10} {
		lost := w.Overlong(limit)
		s.ContextLimits = append(s.ContextLimits, ContextLoss{limit, lost, share(lost, s.Requests)})
	}
	return s
}

func share[T int | int64](part, whole T) float64 { return float64(part) / float64(max(1, whole)) }

func busiestHour(w *workload.Trace, requests []workload.Request) *Peak {
	// Weka's sessions each have a clock of their own, from 0.
	staggered := slices.ContainsFunc(w.Sessions, func(s *workload.Session) bool { return s.Start > 0 })
	if w.Untimed || requests[len(requests)-1].Start-requests[0].Start < time.Hour || len(w.Sessions) > 1 && !staggered {
		return nil
	}
	most, first := 0, 0
	for last, r := range requests {
		for r.Start-requests[first].Start >= time.Hour {
			first++
		}
		most = max(most, last-first+1)
	}
	return &Peak{most, share(most, len(requests)) * float64(len(w.Sessions)) / time.Hour.Seconds()}
}

// idealHits adds up the longest prefix of each prompt that an earlier one had.
func idealHits(requests []workload.Request, blockSize int) (hits int64) {
	seen := workload.PrefixSet{}
	for _, r := range requests {
		hits += int64(min(r.Input, seen.Add(r.Prefix).Len()*blockSize))
	}
	return hits
}

func (s *Stats) describeSessions(w *workload.Trace) {
	s.LongestSessions = []LoadShare{}
	if w.Sessionless {
		return
	}
	type load struct{ requests, input int64 }
	loads := make([]load, len(w.Sessions))
	var turns, lives []float64
	for i, session := range w.Sessions {
		turns, lives = append(turns, float64(len(session.Turns))), append(lives, session.End.Seconds())
		for turn := range session.AllTurns() {
			loads[i].requests++
			loads[i].input += int64(turn.Input)
		}
		s.SubagentRequests += int(loads[i].requests) - len(session.Turns)
	}
	s.Turns, s.LifeSeconds = metrics.Describe(turns), metrics.Describe(lives)

	slices.SortFunc(loads, func(a, b load) int {
		return cmp.Or(cmp.Compare(b.requests, a.requests), cmp.Compare(b.input, a.input))
	})
	for _, percent := range []int{1, 10} {
		var sum load
		top := loads[:(len(loads)*percent+99)/100]
		for _, l := range top {
			sum = load{sum.requests + l.requests, sum.input + l.input}
		}
		s.LongestSessions = append(s.LongestSessions,
			LoadShare{percent, len(top), share(sum.requests, int64(s.Requests)), share(sum.input, s.InputTokens)})
	}
}

func (s *Stats) describeTurns(w *workload.Trace) {
	var input, growth, output, think, gaps []float64
	for session := range w.AllSessions() {
		for i := range session.Turns {
			turn := &session.Turns[i]
			input, output = append(input, float64(turn.Input)), append(output, float64(turn.Output))
			s.MaxInputTokens = max(s.MaxInputTokens, turn.Input)
			if turn.Parent == workload.None {
				continue
			}
			parent := &session.Turns[turn.Parent]
			gaps = append(gaps, (turn.Start - parent.Start).Seconds())
			if turn.Input >= parent.Input {
				growth = append(growth, float64(turn.Input-parent.Input))
			}
			if turn.Think != workload.Unknown {
				think = append(think, turn.Think.Seconds())
			} else if parent.Service != workload.Unknown {
				think = append(think, max(0, turn.Start-parent.Start-parent.Service).Seconds())
			}
		}
	}
	s.Input, s.NewTokens, s.Output = metrics.Describe(input), metrics.Describe(growth), metrics.Describe(output)
	s.ThinkSeconds, s.GapSeconds = metrics.Describe(think), metrics.Describe(gaps)
}
