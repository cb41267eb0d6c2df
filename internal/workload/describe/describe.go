// Package describe computes the statistics of a trace. Its types have the fields
// of those in package trace, which explains them.
package describe

import (
	"cmp"
	"maps"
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
	SubagentRequests int             `json:"subagent_requests"`
	MaxInputTokens   int             `json:"max_input_tokens"`
	People           *int            `json:"people"`
	Tasks            *Tasks          `json:"tasks"`
	ByClass          map[string]Part `json:"by_class"`
	ByModel          map[string]Part `json:"by_model"`
	Start            *time.Time      `json:"start"`
	SpanSeconds      float64         `json:"span_s"`
	BusiestHour      *Peak           `json:"busiest_hour"`
	UsersDay         *UsersDay       `json:"users_day,omitempty"`
	IdealHitTokens   *int64          `json:"ideal_hit_tokens"`
	IdealHitRatio    *float64        `json:"ideal_hit_ratio"`
	WorkingSetTokens *int64          `json:"working_set_tokens"`
	ProviderHitRatio *float64        `json:"provider_hit_ratio"`
	Turns            metrics.Stats   `json:"turns_stats"`
	LifeSeconds      metrics.Stats   `json:"session_life_stats_s"`
	Input            metrics.Stats   `json:"input_tokens_stats"`
	NewTokens        metrics.Stats   `json:"new_tokens_stats"`
	Output           metrics.Stats   `json:"output_tokens_stats"`
	ThinkSeconds     metrics.Stats   `json:"think_time_stats_s"`
	GapSeconds       metrics.Stats   `json:"turn_gap_stats_s"`
	LongestSessions  []LoadShare     `json:"longest_sessions"`
	ContextLimits    []ContextLoss   `json:"context_limits"`
	Notes            []string        `json:"notes"`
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
	Limit      int     `json:"limit"`
	Turns      int     `json:"turns_lost"`
	Share      float64 `json:"share_lost"`
	InputShare float64 `json:"input_share"`
}

// Tasks counts the tasks of a trace, and their turns with those of subagents.
type Tasks struct {
	Count int           `json:"count"`
	Turns metrics.Stats `json:"turns_stats"`
}

// A Part is the requests of one class or one model.
type Part struct {
	Requests     int   `json:"requests"`
	InputTokens  int64 `json:"total_input_tokens"`
	OutputTokens int64 `json:"total_output_tokens"`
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
	s.describeParts(t)
	s.describeTasks(t)
	if t.People > 0 {
		s.People = new(t.People)
	}
	for _, limit := range []int{8 << 10, 32 << 10, 64 << 10, 128 << 10, 200_000, 256 << 10} {
		turns, input := 0, int64(0)
		for _, r := range requests {
			if !t.Fits(r.Turn, limit) {
				turns, input = turns+1, input+int64(r.Input)
			}
		}
		s.ContextLimits = append(s.ContextLimits, ContextLoss{limit, turns, share(turns, s.Requests), share(input, s.InputTokens)})
	}
	return s
}

func (s *Stats) describeParts(t *workload.Trace) {
	s.ByClass = map[string]Part{}
	if len(t.Models) > 0 {
		s.ByModel = map[string]Part{}
	}
	for turn := range t.AllTurns() {
		add := func(parts map[string]Part, name string) {
			p := parts[name]
			parts[name] = Part{p.Requests + 1, p.InputTokens + int64(turn.Input), p.OutputTokens + int64(turn.Output)}
		}
		add(s.ByClass, turn.Class.String())
		if turn.Model != 0 {
			add(s.ByModel, t.ModelName(turn.Model))
		}
	}
}

func (s *Stats) describeTasks(t *workload.Trace) {
	var turns []float64
	for _, tree := range t.Sessions {
		byTask := map[int32]float64{}
		for turn := range tree.AllTurns() {
			byTask[turn.Task]++
		}
		delete(byTask, 0)
		turns = slices.AppendSeq(turns, maps.Values(byTask))
	}
	if len(turns) > 0 {
		s.Tasks = &Tasks{len(turns), metrics.Describe(turns)}
	}
}

func share[T int | int64](part, whole T) float64 { return float64(part) / float64(max(1, whole)) }

func busiestHour(t *workload.Trace, requests []workload.Request) *Peak {
	// Weka's sessions each have a clock of their own, from 0.
	staggered := slices.ContainsFunc(t.Sessions, func(s *workload.Session) bool { return s.Start > 0 })
	if t.Untimed || requests[len(requests)-1].Start-requests[0].Start < time.Hour || len(t.Sessions) > 1 && !staggered {
		return nil
	}
	most, _ := workload.BusiestHour(requests, func(r workload.Request) (time.Duration, int) { return r.Start, 1 })
	return &Peak{most, t.SessionRate(most)}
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
