package main

import (
	"errors"
	"fmt"
	"slices"
)

// settleBlockSize decides what --block-size means. To vLLM and 'turnload sim' it
// is the engine's block, to 'turnload proxy' the router's, and to the trace
// commands a hash id's. A run has all three, and refuses to guess where other
// flags count in blocks.
func (f *loadFlags) settleBlockSize(hasTrace bool) error {
	set := f.set
	changed := func(names ...string) int { return slices.IndexFunc(names, set.Changed) }
	simulated := changed("endpoint", "worker", "prefill", "decode") < 0
	inEngineBlocks := []string{"num-gpu-blocks-override", "kv-store-blocks", "hybrid", "speculative", "decode-context-parallel-size"}
	refuse := func(other, owner, flag string) error {
		return fmt.Errorf("beside --%s, --block-size could be the %s's or the trace's: give --%s or --trace-block-size", other, owner, flag)
	}
	switch {
	case set.Changed("trace-block-size") && !hasTrace:
		return errors.New("--trace-block-size says how to read a trace, and there is none")
	case !set.Changed("block-size"):
	case set.Changed("trace-block-size"):
		return errors.New("beside --trace-block-size, give the simulator's block as --engine-block-size, not as --block-size")
	case set.Changed("shadow-blocks") && !set.Changed("shadow-block-size"):
		return refuse("shadow-blocks", "proxy", "shadow-block-size")
	case !hasTrace && (!simulated || set.Changed("engine-block-size")):
		return errors.New("--block-size would say how to read a trace, and there is none; the proxy's is --shadow-block-size")
	case !hasTrace:
		return f.target.cluster.sim.set.Set("block-size", fmt.Sprint(f.workload.read.BlockSize))
	case simulated && !set.Changed("engine-block-size") && changed(inEngineBlocks...) >= 0:
		return refuse(inEngineBlocks[changed(inEngineBlocks...)], "engine", "engine-block-size")
	}
	return nil
}
