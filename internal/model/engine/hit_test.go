package engine

import (
	"slices"
	"testing"
)

func TestHitEndsWhereEveryCacheGroupHasAnObject(t *testing.T) {
	for _, test := range []struct {
		name               string
		speculative        bool
		states             []int
		unaligned, aligned int
	}{
		{"a state inside a block", false, []int{32, 48}, 48, 32},
		{"speculation lands inside a block", true, []int{32, 48, 64}, 48, 32},
		{"a common end", false, []int{32, 48, 64}, 64, 64},
		{"no common end", false, []int{48}, 48, 0},
		{"a state beyond the blocks", false, []int{96}, 0, 0},
	} {
		config := CacheConfig{HashUnit: 16, ContextParallel: 2, Hybrid: true, Speculative: test.speculative}
		hasState := func(end int) bool { return slices.Contains(test.states, end) }
		unaligned, aligned := config.hitLength(64, 16, hasState), config.hitLength(64, 32, hasState)
		if unaligned != test.unaligned || aligned != test.aligned {
			t.Errorf("%s: the hit is %d, and %d in whole blocks; want %d and %d", test.name, unaligned, aligned, test.unaligned, test.aligned)
		}
	}
}
