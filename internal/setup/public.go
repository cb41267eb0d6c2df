package setup

import (
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/wire/transport"
)

// Public returns a resolved set-up without its secrets, as it may be stored and shown.
func (s Setup) Public() Setup {
	config := s.Client()
	secrets := config.Secrets()
	s.HeaderNames, s.Simulator = config.HeaderNames(), s.SimulatorFlags()
	byDefault(&s, "api-key", &s.APIKey, "") // one from the environment is no part of the set-up
	for _, f := range table() {
		if f.has("repeat") {
			s.Unset(f.Key)
		}
		if !f.has("secret") {
			continue
		}
		values := s.Values(f)
		for i, value := range values {
			values[i] = hide(f.tag.Get("secret"), value, secrets)
		}
		if f.IsList() {
			f.setList(&s, values)
		} else {
			f.in(&s).SetString(values[0])
		}
	}
	if s.Cluster = s.Cluster.Clone(); s.Cluster != nil && s.Cluster.Real != nil {
		s.listRealWorkers()
	}
	return s
}

func hide(kind, value string, secrets client.Secrets) string {
	switch {
	case value == "":
		return ""
	case kind == "url":
		endpoint, _ := transport.ParseEndpoint(value) // Resolve reports a faulty one
		return endpoint.String()
	case kind == "scrape":
		target, _ := scrape.ParseTarget(value)
		return target.String()
	case kind == "header":
		name, _, _ := strings.Cut(value, ":")
		return name + ":" + client.Hidden
	case kind == "text":
		return secrets.Hide(value)
	}
	return client.Hidden
}

// CommandLine returns the words that repeat a run, with a fresh salt unless one was given.
// They hold no secret, and are not quoted for a shell.
func (s Setup) CommandLine() []string {
	s = s.Public()
	words := []string{"turnload", string(s.Command)}
	if s.Command == Replay && s.IsGiven("trace") {
		words = append(words, s.Trace.Path)
	}
	return append(words, s.flags(s.Command)...)
}

// SimulatorFlags returns the flags that give 'turnload sim' the cluster that a run simulates, but for those left out.
func (s Setup) SimulatorFlags(leftOut ...string) []string {
	if !s.BuiltIn() {
		return nil
	}
	if !s.Disaggregated() {
		s.Give("workers", "policy")
	}
	if s.PoolHasGrown() {
		s.Give("num-gpu-blocks-override")
	}
	return s.flags(Sim, leftOut...)
}

// flags spells the given fields that a command takes.
func (s *Setup) flags(command Command, leftOut ...string) (words []string) {
	for _, f := range command.Fields() {
		if s.IsGiven(f.Key) && !slices.Contains(leftOut, f.Key) {
			for _, value := range s.Values(f) {
				words = append(words, "--"+command.Flag(f)+"="+value)
			}
		}
	}
	return words
}
