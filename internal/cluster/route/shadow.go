package route

import (
	"slices"
	"sort"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A shadow is a guess at one prefix cache: the blocks most recently sent to it.
type shadow struct {
	blocks *simplelru.LRU[uint64, struct{}]
}

func newShadow(capacity int) shadow {
	blocks, _ := simplelru.NewLRU[uint64, struct{}](capacity, nil) // a valid Config's capacity is above 0
	return shadow{blocks}
}

func (s shadow) len() int { return s.blocks.Len() }

// add marks a prompt's blocks as the most recently used. As in vLLM the tail
// will go before the head, without which it is useless.
func (s shadow) add(blocks []uint64) {
	for _, block := range slices.Backward(blocks) {
		s.blocks.Add(block, struct{}{})
	}
}

// match returns how many of a prompt's leading blocks are held, and changes nothing.
func (s shadow) match(blocks []uint64) int {
	// The order of adding means that no block outlives one that precedes it.
	return sort.Search(len(blocks), func(i int) bool { return !s.blocks.Contains(blocks[i]) })
}
