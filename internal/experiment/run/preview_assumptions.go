package run

import (
	"fmt"

	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/prompt"
)

// describeAssumptions lists what the run takes for granted, each with its remedy.
// What the trace's reader assumed is in the trace's notes.
func (p *preview) describeAssumptions() (assumptions []string) {
	given, found := &p.spec.Settings, &p.connection.Config
	assume := func(made bool, format string, args ...any) {
		if made {
			assumptions = append(assumptions, fmt.Sprintf(format, args...))
		}
	}
	untimed := 0
	for turn := range p.spec.Workload.AllTurns() {
		if turn.Service == workload.Unknown && !turn.Summarizes {
			untimed++
		}
	}
	assume(untimed > 0, "%s without a recorded duration: estimates take %v and %v a token",
		units.Counted(untimed, "request"), workload.NominalService(0), workload.NominalService(1)-workload.NominalService(0))
	assume(given.BuiltIn() && p.spec.IsGiven("model") && p.basis == nil,
		"--model does not choose what is simulated: --model-config and --gpu-type do")
	if p.run.Simulated {
		return assumptions
	}
	assume(given.Model == "" && found.Model != "", "the model is the first that the server lists (see --model)")
	assume(given.VocabSize == 0 && found.VocabSize == prompt.DefaultVocabSize && found.API == "completions",
		"token ids up to %s are in its vocabulary (see --vocab-size)", units.Count(found.VocabSize))
	assume(p.spec.IsGiven("salt") && p.spec.Shard == nil, "no earlier run had this --salt; its prompts may still be cached, and flatter this one")
	return assumptions
}
