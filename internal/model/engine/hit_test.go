package engine

import (
	"slices"
	"testing"
)

func TestHitEndsWhereEveryCacheGroupHasAnObject(t *testing.T) {
	for _, test := range []struct {
		name               string
		attention          int
		states             []int
		unaligned, aligned int
	}{
		{"a state inside a block", 64, []int{32, 48}, 48, 32},
		{"speculation lands inside a block", 48, []int{32, 48, 64}, 48, 32},
		{"a common end", 64, []int{32, 48, 64}, 64, 64},
		{"no common end", 64, []int{48}, 48, 0},
		{"a state beyond the blocks", 64, []int{96}, 0, 0},
	} {
		config := CacheConfig{HashUnit: 16, ContextParallel: 2, Hybrid: true}
		hasState := func(p part) bool { return slices.Contains(test.states, p.end) }
		unaligned, aligned := config.hitLength(test.attention, 16, hasState), config.hitLength(test.attention, 32, hasState)
		if unaligned != test.unaligned || aligned != test.aligned {
			t.Errorf("%s: the hit is %d, and %d in whole blocks; want %d and %d", test.name, unaligned, aligned, test.unaligned, test.aligned)
		}
	}
}
