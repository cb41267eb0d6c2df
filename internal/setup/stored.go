package setup

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// firstShadowBlock is the block of the first release's proxy, whatever --shrink was.
const firstShadowBlock = 512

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
		s.setFromCommandLine(outline.CommandLine, outline.Settings.SimulatorFlags)
	}
	switch {
	case storedCluster != nil && storedCluster.Simulator == nil:
		s.Cluster.Simulator = nil
	case storedCluster != nil:
	case outline.Given == nil && (outline.Settings.SimulatorFlags != nil || s.IsGiven("worker", "prefill")):
		_ = s.resolveCluster() // the first release kept only the flags, which it had checked
		s.Cluster.Routing.BlockSize = firstShadowBlock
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
	return s, nil
}

// setFromCommandLine is the one conversion of run folders from before run.json had the whole
// set-up. They say what was given, and hold some fields, only in their command line.
func (s *Setup) setFromCommandLine(words, simulatorFlags []string) {
	for _, word := range words[min(2, len(words)):] {
		name, value, hasValue := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		if !strings.HasPrefix(word, "--") {
			_ = s.Set("trace", word) // any text is a path
			continue
		}
		if !hasValue {
			value = "true"
		}
		if f := s.Command.Lookup(name); f != nil {
			_ = s.Set(f.Key, value) // it was parsed before it was stored
		}
	}
	if s.IsGiven("block-size") && s.IsGiven("trace") {
		_ = s.moveBlockSize("trace-block-size")
	}
	s.Unset("block-size") // it was always the trace's
	// These also say where the simulator had the defaults of its day.
	given := s.Given
	for _, word := range simulatorFlags {
		name, value, _ := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		if f := Sim.Lookup(name); f != nil {
			_ = s.Set(f.Key, value)
		}
	}
	s.Given = given
}
