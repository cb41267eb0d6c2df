package run

import (
	"fmt"

	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/prompt"
)

// describeGuesses lists what the run takes for granted, each with its remedy.
// What the trace's reader assumed is in the trace's notes.
func (p *plan) describeGuesses() (guesses []string) {
	given, found := &p.spec.Settings, &p.connection.Config
	guess := func(made bool, format string, args ...any) {
		if made {
			guesses = append(guesses, fmt.Sprintf(format, args...))
		}
	}
	untimed := 0
	for turn := range p.spec.Workload.AllTurns() {
		if turn.Service == workload.Unknown {
			untimed++
		}
	}
	guess(untimed > 0, "%s without a recorded duration: estimates take %v and %v a token",
		units.Counted(untimed, "request"), workload.NominalService(0), workload.NominalService(1)-workload.NominalService(0))
	guess(given.BuiltIn() && p.spec.IsGiven("model") && given.Cluster.Simulator.Profile == nil,
		"--model does not choose what is simulated: the workers are not fitted to any (see --engine-profile)")
	if p.run.Simulated {
		return guesses
	}
	guess(given.Model == "" && found.Model != "", "the model is the first that the server lists (see --model)")
	guess(given.VocabSize == 0 && found.VocabSize == prompt.DefaultVocabSize && found.API == "completions",
		"token ids up to %s are in its vocabulary (see --vocab-size)", units.Count(found.VocabSize))
	guess(p.spec.IsGiven("salt") && p.spec.Shard == nil, "no earlier run had this --salt; its prompts may still be cached, and flatter this one")
	return guesses
}
