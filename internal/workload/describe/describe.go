// Package describe computes the statistics of a trace. Its types have the fields
// of those in package trace, which explains them.
package describe

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// A Size counts a trace, with its lengths as recorded.
type Size struct {
	Sessions     *int  `json:"sessions"`
	Subagents    int   `json:"subagents"`
	Requests     int   `json:"requests"`
	InputTokens  int64 `json:"total_input_tokens"`
	OutputTokens int64 `json:"total_output_tokens"`
}

// SizeOf counts a trace.
func SizeOf(t *workload.Trace) Size {
	totals := t.Totals()
	size := Size{Subagents: totals.Subagents, Requests: totals.Requests}
	if !t.Sessionless {
		size.Sessions = &totals.Sessions
	}
	for turn := range t.AllTurns() {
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
	SubagentRequests int           `json:"subagent_requests"`
	MaxInputTokens   int           `json:"max_input_tokens"`
	Start            *time.Time    `json:"start"`
	SpanSeconds      float64       `json:"span_s"`
	BusiestHour      *Peak         `json:"busiest_hour"`
	IdealHitTokens   *int64        `json:"ideal_hit_tokens"`
	IdealHitRatio    *float64      `json:"ideal_hit_ratio"`
	WorkingSetTokens *int64        `json:"working_set_tokens"`
	ProviderHitRatio *float64      `json:"provider_hit_ratio"`
	Turns            metrics.Stats `json:"turns_stats"`
	LifeSeconds      metrics.Stats `json:"session_life_stats_s"`
	Input            metrics.Stats `json:"input_tokens_stats"`
	NewTokens        metrics.Stats `json:"new_tokens_stats"`
	Output           metrics.Stats `json:"output_tokens_stats"`
	ThinkSeconds     metrics.Stats `json:"think_time_stats_s"`
	GapSeconds       metrics.Stats `json:"turn_gap_stats_s"`
	LongestSessions  []LoadShare   `json:"longest_sessions"`
	ContextLimits    []ContextLoss `json:"context_limits"`
	Notes            []string      `json:"notes"`
}

// A Peak is the hour of a trace in which the most requests start.
type Peak struct {
	Requests    int     `json:"requests"`
	SessionRate float64 `json:"session_rate"`
}

// A LoadShare is how much of the load the sessions with the most requests carry.
type LoadShare struct {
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

// StatsOf describes a trace.
func StatsOf(t *workload.Trace) Stats {
	requests := t.InTimeOrder()
	if len(requests) == 0 {
		return Stats{}
	}
	s := Stats{
		Format: t.Format, Digest: t.Digest, Size: SizeOf(t), Notes: append([]string{}, t.Notes...),
		SpanSeconds: (requests[len(requests)-1].Start - requests[0].Start).Seconds(), BusiestHour: busiestHour(t, requests),
	}
	if !t.Origin.IsZero() {
		s.Start = new(t.Origin.Add(requests[0].Start).UTC())
	}
	if t.BlockSize > 0 {
		hits := idealHits(requests, t.BlockSize)
		s.BlockSize, s.IdealHitTokens, s.WorkingSetTokens = new(t.BlockSize), &hits, new(s.InputTokens-hits)
		s.IdealHitRatio = new(share(hits, s.InputTokens))
	}
	if t.ProviderHitRatio != nil {
		s.ProviderHitRatio = new(*t.ProviderHitRatio)
	}
	s.describeSessions(t)
	s.describeTurns(t)
	for _, limit := range []int{8 << 10, 32 << 10, 64 << 10, 128 << 10, 200_000, 256 << 10} {
		lost := t.Overlong(limit)
		s.ContextLimits = append(s.ContextLimits, ContextLoss{limit, lost, share(lost, s.Requests)})
	}
	return s
}

func share[T int | int64](part, whole T) float64 { return float64(part) / float64(max(1, whole)) }

func busiestHour(t *workload.Trace, requests []workload.Request) *Peak {
	// Weka's sessions each have a clock of their own, from 0.
	staggered := slices.ContainsFunc(t.Sessions, func(s *workload.Session) bool { return s.Start > 0 })
	if t.Untimed || requests[len(requests)-1].Start-requests[0].Start < time.Hour || len(t.Sessions) > 1 && !staggered {
		return nil
	}
	most, first := 0, 0
	for last, r := range requests {
		for r.Start-requests[first].Start >= time.Hour {
			first++
		}
		most = max(most, last-first+1)
	}
	return &Peak{most, share(most, len(requests)) * float64(len(t.Sessions)) / time.Hour.Seconds()}
}

// idealHits adds up the longest prefix of each prompt that an earlier one had.
func idealHits(requests []workload.Request, blockSize int) (hits int64) {
	seen := workload.PrefixSet{}
	for _, r := range requests {
		hits += int64(min(r.Input, seen.Add(r.Prefix).Len()*blockSize))
	}
	return hits
}

func (s *Stats) describeSessions(t *workload.Trace) {
	s.LongestSessions = []LoadShare{}
	if t.Sessionless {
		return
	}
	type load struct{ requests, input int64 }
	loads := make([]load, len(t.Sessions))
	var turns, lives []float64
	for i, session := range t.Sessions {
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

func (s *Stats) describeTurns(t *workload.Trace) {
	var input, growth, output, think, gaps []float64
	for session := range t.AllSessions() {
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
