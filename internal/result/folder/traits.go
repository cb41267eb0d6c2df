package folder

import (
	"fmt"

	"github.com/turnload/turnload/internal/setup"
)

// A Trait is something that runs must share to be set side by side or joined.
type Trait struct {
	Name, Value string
	Match       setup.Match
}

// Traits lists what makes runs comparable: the fields of the set-up that say so,
// and what the run made of its trace. Endpoints are not among them, since each
// machine may reach a cluster by an address of its own.
func (m *Manifest) Traits() []Trait {
	if m.IsRealTraffic() { // which is never the same twice
		return []Trait{{"the command", string(m.Command), setup.MatchWorkload}}
	}
	traits := []Trait{
		{"the command", string(m.Command), setup.MatchWorkload},
		{"the trace digest", m.Trace.Digest, setup.MatchWorkload},
		{"--users", fmt.Sprint(m.Users), setup.MatchWorkload}, // before the rate that follows from it
		{"--from", Duration(m.FromS).String(), setup.MatchWorkload},
		{"--to", Duration(m.ToS).String(), setup.MatchWorkload},
		{"the share of the shards", fmt.Sprint(m.Share()), setup.MatchWorkload},
		{"the version of turnload", m.Version, setup.MatchShards},
	}
	usual := setup.New(m.Command)
	for _, f := range setup.Fields() {
		if f.Match == "" || f.Key == "users" {
			continue
		}
		value := m.Text(f)
		if value == "" || value == "0" && usual.Text(f) == "0" {
			value = "none" // a limit of 0 is no limit
		}
		traits = append(traits, Trait{"--" + f.Key, value, f.Match})
	}
	// These differ where one file was read in two ways.
	return append(traits,
		Trait{"the count of sessions", fmt.Sprint(m.Trace.Sessions), setup.MatchWorkload},
		Trait{"the count of requests", fmt.Sprint(m.Trace.Requests), setup.MatchWorkload},
		Trait{"the count of compacted sessions", fmt.Sprint(m.Compacted), setup.MatchSkipping},
		Trait{"the trace's block size", fmt.Sprint(m.Trace.BlockSize), setup.MatchWorkload},
		Trait{"the trace's span", fmt.Sprintf("%gs", m.Trace.SpanS), setup.MatchWorkload},
	)
}
