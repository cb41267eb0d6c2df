package fit

import "github.com/turnload/turnload/internal/model/engine"

// known returns the simulator's defaults, of which the flags named count as given.
func known(flags ...string) Known {
	k := Known{
		Engine: engine.Config{MaxBatchedTokens: 8192, MaxSeqs: 256, CacheConfig: engine.CacheConfig{Blocks: 26_624, HashUnit: 16, ContextParallel: 1, PrefixCaching: true}, Cost: engine.Cost{Scale: 1}},
		Flags:  make(map[string]string),
	}
	for _, flag := range flags {
		k.Flags[flag] = "given"
	}
	return k
}
