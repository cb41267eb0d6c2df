package setup

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/model/route"
)

// The first release's default policy, and the block of its proxy, whatever --shrink was.
const (
	firstPolicy      = route.Unified
	firstShadowBlock = 512
)

// Decode reads the set-up in a run.json. A field that the file lacks, being older, has its default.
func Decode(data []byte) (Setup, error) {
	var outline struct {
		Command     Command         `json:"command"`
		Given       json.RawMessage `json:"given"`
		CommandLine []string        `json:"command_line"`
		Settings    struct {
			SimulatorFlags []string `json:"simulator"`
			Cluster        *struct {
				Simulator *struct{} `json:"simulator"`
			} `json:"cluster"`
		} `json:"settings"`
	}
	if err := json.Unmarshal(data, &outline); err != nil {
		return Setup{}, err
	}
	s, storedCluster := New(outline.Command), outline.Settings.Cluster
	if outline.Given == nil {
		s.setFromCommandLine(outline.CommandLine)
	}
	switch {
	case storedCluster != nil && storedCluster.Simulator == nil:
		s.Cluster.Simulator = nil
	case storedCluster != nil:
	case outline.Given == nil && (outline.Settings.SimulatorFlags != nil || s.IsGiven("worker", "prefill")):
		if err := s.restoreCluster(outline.Settings.SimulatorFlags); err != nil {
			return s, err
		}
	default:
		s.Cluster = nil
	}
	if err := json.Unmarshal(data, &s); err != nil {
		return s, err
	}
	// A later release may know more fields.
	s.Given = slices.DeleteFunc(s.Given, func(key string) bool {
		return !slices.ContainsFunc(table(), func(f *Field) bool { return f.Key == key })
	})
	// Earlier ones wrote 0 or nothing for a setting that their command did not take.
	x, usual := &s.Trace.Transform, New(s.Command)
	x.Speed, x.Shrink, x.ThinkScale = cmp.Or(x.Speed, 1), cmp.Or(x.Shrink, 1), cmp.Or(x.ThinkScale, usual.Trace.Transform.ThinkScale)
	s.Dispatch = cmp.Or(s.Dispatch, usual.Dispatch)
	if outline.Given == nil {
		s.ExtraBody = new(s.Client()).Secrets().Hide(s.ExtraBody) // they kept the secrets within it
	}
	s.Give(s.outdatedRouting()...)
	return s, nil
}

// outdatedRouting returns the keys of the routing fields in which a stored run is not what it would be by today's defaults.
func (s *Setup) outdatedRouting() (keys []string) {
	if s.Cluster == nil {
		return nil
	}
	if policy := s.Cluster.Routing.Policy; policy != "" && policy != route.DefaultPolicy {
		keys = append(keys, "policy")
	}
	if s.hasUnusualShadowBlock() {
		keys = append(keys, "shadow-block-size")
	}
	return keys
}

// CompleteCommandLine adds to a stored run's command line the flags that repeat its routing, where a default has changed since.
func (s *Setup) CompleteCommandLine(words []string) []string {
	for _, key := range s.outdatedRouting() {
		flag := "--" + key + "="
		if len(words) > 0 && !slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, flag) && word != flag }) {
			words = append(words, flag+s.Text(fieldOf(key)))
		}
	}
	return words
}

// setFromCommandLine is the one conversion of run folders from before run.json had the whole
// set-up. They say what was given, and hold some fields, only in their command line.
func (s *Setup) setFromCommandLine(words []string) {
	s.setFlags(s.Command, words[min(2, len(words)):])
	if s.IsGiven("block-size") && s.IsGiven("trace") {
		_ = s.moveBlockSize("trace-block-size")
	}
	s.Unset("block-size") // it was always the trace's
}

// restoreCluster is for the first release, which kept only the flags of its simulator.
// Those also say where it had the defaults of its day.
func (s *Setup) restoreCluster(simulatorFlags []string) error {
	given := s.Given
	s.setFlags(Sim, simulatorFlags)
	if err := s.checkFields(); err != nil {
		return err
	}
	s.Given = given
	namesPolicy := s.Cluster.Routing.Policy != ""
	err := s.resolveCluster(func(string) string { return "" })
	if s.Cluster == nil {
		return err
	}
	s.Cluster.Routing.BlockSize = firstShadowBlock
	if !namesPolicy && !s.Disaggregated() {
		s.Cluster.Routing.Policy = firstPolicy
	}
	return err
}

// setFlags skips what it cannot parse: the words were parsed before they were stored.
func (s *Setup) setFlags(command Command, words []string) {
	for _, word := range words {
		name, value, hasValue := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		if !hasValue {
			value = "true"
		}
		if !strings.HasPrefix(word, "--") {
			_ = s.Set("trace", word)
		} else if f := command.Lookup(name); f != nil {
			_ = s.Set(f.Key, value)
		}
	}
}
