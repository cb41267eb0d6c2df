package rows

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/turnload/turnload/internal/workload"
)

// A blockRule is a rule for how many hash ids a prompt has.
type blockRule struct {
	size    int
	roundUp bool
}

func (b blockRule) blocks(tokens int) int {
	if b.roundUp {
		tokens += b.size - 1
	}
	return tokens / b.size
}

// SettleBlockSize finds the block size if nobody stated it, and checks every row against it.
func (b *Builder) SettleBlockSize() error {
	hashed := slices.DeleteFunc(slices.Clone(b.Rows), func(r *Row) bool { return r.Blocks == 0 })
	if len(hashed) == 0 {
		return nil
	}
	if size := b.Trace.BlockSize; size != 0 {
		down, up := blockRule{size, false}, blockRule{size, true}
		return b.Check(func(r *Row) error {
			if r.Blocks == 0 || r.Blocks == down.blocks(r.Input) || r.Blocks == up.blocks(r.Input) {
				return nil
			}
			return fmt.Errorf("hash_ids: %d ids for %d tokens contradict the block size of %d, which takes %d",
				r.Blocks, r.Input, size, up.blocks(r.Input))
		})
	}

	best, fitting, alternative := inferBlockRule(hashed)
	misfit := func(r *Row) error {
		if r.Blocks == 0 || r.Blocks == best.blocks(r.Input) {
			return nil
		}
		return fmt.Errorf("hash_ids: %d ids for %d tokens: no block size that is a power of two fits every row "+
			"(%d fits %d of %d); correct the row, or give %s", r.Blocks, r.Input, best.size, fitting, len(hashed), b.Names.BlockSize)
	}
	if 2*fitting <= len(hashed) { // too many to be bad rows
		first := hashed[slices.IndexFunc(hashed, func(r *Row) bool { return misfit(r) != nil })]
		return fmt.Errorf("%v: %w", first.At, misfit(first))
	}
	b.Trace.BlockSize = best.size
	if alternative != 0 {
		b.Notef("block size taken to be %d, though %d fits too; %s settles it", best.size, alternative, b.Names.BlockSize)
	} else {
		b.Notef("block size taken to be %d, the one that fits the counts of hash ids", best.size)
	}
	return b.Check(misfit)
}

// inferBlockRule returns the rule that fits the most rows, and how many. Among
// equals it prefers rounding up, then the size nearest to 512; alternative is
// another size that fits as many with the same rounding, or 0.
func inferBlockRule(rows []*Row) (best blockRule, fitting, alternative int) {
	var sizes []int
	for power := range bits.Len(workload.MaxTokens) {
		sizes = append(sizes, 1<<power)
	}
	distance := func(size int) int { return max(size-512, 512-size) }
	slices.SortFunc(sizes, func(a, b int) int { return cmp.Compare(distance(a), distance(b)) })

	fitting = -1
	for _, roundUp := range []bool{true, false} {
		for _, size := range sizes {
			rule, count := blockRule{size, roundUp}, len(rows)
			for i := 0; i < len(rows) && count >= fitting; i++ {
				if rows[i].Blocks != rule.blocks(rows[i].Input) {
					count--
				}
			}
			if count > fitting {
				best, fitting, alternative = rule, count, 0
			} else if count == fitting && alternative == 0 && roundUp == best.roundUp {
				alternative = size
			}
		}
	}
	return best, fitting, alternative
}
