package main

import (
	"fmt"
	"slices"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/units"
)

// growPool makes the built-in simulator's default pool hold the longest turn of
// a trace that it would refuse. A pool that the user has sized stays as it is.
func (f *workloadFlags) growPool(spec *run.Spec) {
	sized := slices.ContainsFunc([]string{"num-gpu-blocks-override", "max-model-len", "engine-profile"}, f.set.Changed)
	if !spec.Server.BuiltIn() || sized || f.skipOverlong {
		return
	}
	config, simulator, w := *spec.Server.Cluster, *spec.Server.Cluster.Simulator, spec.Trace
	longest := 0
	for turn := range w.AllTurns() {
		longest = max(longest, w.Input(turn)+w.Output(turn))
	}
	if float64(w.Overlong(simulator.MaxModelLen)) <= run.MaxOverlong*float64(w.Totals().Requests) || longest > longestContext {
		return
	}
	simulator.Engine.Blocks = simulator.Engine.BlocksFor(longest)
	simulator.MaxModelLen = min(simulator.Engine.PoolTokens(), longestContext)
	config.Simulator = &simulator
	spec.Server.Cluster = &config
	spec.Server.SimulatorFlags = append(slices.Clip(spec.Server.SimulatorFlags), fmt.Sprint("--num-gpu-blocks-override=", simulator.Engine.Blocks))
	w.Notes = append(slices.Clip(w.Notes), fmt.Sprintf(
		"each simulated pool has grown to %s tokens, to hold the longest turn; --num-gpu-blocks-override sizes it", units.Count(simulator.Engine.PoolTokens())))
}
