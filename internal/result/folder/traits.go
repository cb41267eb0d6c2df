package folder

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/turnload/turnload/internal/stats"
)

// A Trait is a setting that runs must share to be set side by side or joined.
type Trait struct {
	// Name follows "the" in a sentence.
	Name, Value string
	Scope       Scope
}

// A Scope says which runs must share a Trait.
type Scope int

// The scopes.
const (
	// OfWorkload fixes the load that a run offers, so all compared runs share it, as all shards do.
	OfWorkload Scope = iota
	// OfSkipping is part of the workload only once it has made a run skip a turn.
	OfSkipping
	// OfOneRun is shared by the shards of a run. It is what a comparison is about, or one draw of the load.
	OfOneRun
)

// Traits is the one list of what makes runs comparable. Endpoints are not on
// it: each machine may reach a cluster by an address of its own.
func (m *Manifest) Traits() (traits []Trait) {
	scope := OfWorkload
	add := func(name, value string) { traits = append(traits, Trait{name, value, scope}) }
	x, s := m.Trace.Transform, &m.Settings

	add("command", m.Command)
	add("trace digest", m.Trace.Digest)
	add("turn cap", limit(x.MaxTurns))
	add("--rate", fmt.Sprint(s.Rate))
	add("--stage", fmt.Sprint(s.Stages))
	add("--from", fmt.Sprintf("%gs", s.FromS))
	add("--to", limit(Duration(s.ToS)))
	add("--copies", fmt.Sprint(max(1, s.Copies)))
	add("share of the shards", fmt.Sprint(m.Share()))
	add("--concurrency", limit(s.Concurrency))
	add("--dispatch", s.Dispatch)
	add("--warm-start", fmt.Sprint(s.WarmStart))
	add("--warmup", fmt.Sprintf("%gs", m.WarmupS))
	add("--duration", fmt.Sprintf("%gs", m.SteadyS))
	add("--speed", fmt.Sprint(cmp.Or(x.Speed, 1)))
	add("--think-scale", fmt.Sprint(stats.Or(x.ThinkScale, 1)))
	add("--max-think", limit(x.MaxThink))
	add("--shrink", fmt.Sprint(max(1, x.Shrink)))
	add("--max-output", limit(x.MaxOutput))
	add("--shared-prefix", fmt.Sprint(x.SharedPrefix))
	add("--max-request-rate", limit(s.MaxRequestRate))
	add("--tools", limit(s.Tools))
	add("--no-feed-replies", fmt.Sprint(!s.FeedReplies))
	// These differ where one file was read in two ways.
	add("count of sessions", fmt.Sprint(m.Trace.Sessions))
	add("count of requests", fmt.Sprint(m.Trace.Requests))
	add("trace's block size", fmt.Sprint(m.Trace.BlockSize))
	add("trace's span", fmt.Sprintf("%gs", m.Trace.SpanS))

	scope = OfSkipping
	add("context limit", limit(s.MaxContext))

	scope = OfOneRun
	targets, _ := json.Marshal(m.Targets) // it was read from JSON
	add("version of turnload", m.Version)
	add("--seed", fmt.Sprint(m.Seed))
	add("--salt", m.Salt)
	add("--drain", fmt.Sprintf("%gs", m.DrainS))
	add("--timeout", fmt.Sprintf("%gs", s.TimeoutS))
	add("--api", s.API)
	add("model", s.Model)
	add("--vocab-size", fmt.Sprint(s.VocabSize))
	add("--extra-body", s.ExtraBody)
	add("targets", string(targets))
	return traits
}

// limit formats a limit, which 0 turns off.
func limit[T ~int | ~int64 | float64](value T) string {
	if value == 0 {
		return "none"
	}
	return fmt.Sprint(value)
}
