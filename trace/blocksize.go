package trace

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/turnload/turnload/internal/load/workload"
)

// stateBlockSize takes the block size from a record that gives it, unless the options do.
func (l *loader) stateBlockSize(rec *record, key string) {
	if l.BlockSize != 0 || !rec.has(key) {
		return
	}
	switch size := rec.count(key); {
	case size == 0:
		rec.fail(key, "must be at least 1")
	case l.trace.BlockSize == 0:
		l.trace.BlockSize = size
	case size != l.trace.BlockSize:
		rec.fail(key, "%d, but earlier rows have %d", size, l.trace.BlockSize)
	}
}

// A blocking is a rule for how many hash ids a prompt has.
type blocking struct {
	size    int
	roundUp bool
}

func (b blocking) blocks(tokens int) int {
	if b.roundUp {
		tokens += b.size - 1
	}
	return tokens / b.size
}

// settleBlockSize finds the block size if nobody stated it, and holds every row to it.
func (l *loader) settleBlockSize() error {
	hashed := slices.DeleteFunc(slices.Clone(l.rows), func(r *row) bool { return r.blocks == 0 })
	if len(hashed) == 0 {
		return nil
	}
	if size := l.trace.BlockSize; size != 0 {
		down, up := blocking{size, false}, blocking{size, true}
		return l.rejectRows(func(r *row) error {
			if r.blocks == 0 || r.blocks == down.blocks(r.input) || r.blocks == up.blocks(r.input) {
				return nil
			}
			return fmt.Errorf("hash_ids: %d ids for %d tokens contradict the block size of %d, which takes %d",
				r.blocks, r.input, size, up.blocks(r.input))
		})
	}

	best, fitting, rival := inferBlocking(hashed)
	misfit := func(r *row) error {
		if r.blocks == 0 || r.blocks == best.blocks(r.input) {
			return nil
		}
		return fmt.Errorf("hash_ids: %d ids for %d tokens: no block size that is a power of two fits every row "+
			"(%d fits %d of %d); mend the row, or give --block-size", r.blocks, r.input, best.size, fitting, len(hashed))
	}
	if 2*fitting <= len(hashed) { // too many to be bad rows
		first := hashed[slices.IndexFunc(hashed, func(r *row) bool { return misfit(r) != nil })]
		return fmt.Errorf("%v: %w", first.at, misfit(first))
	}
	if l.trace.BlockSize = best.size; rival != 0 {
		l.trace.Notes = append(l.trace.Notes,
			fmt.Sprintf("block size taken to be %d, though %d fits too; --block-size settles it", best.size, rival))
	}
	return l.rejectRows(misfit)
}

// inferBlocking returns the rule that fits the most rows, and how many. Among
// equals it prefers rounding up, then the size nearest to 512; rival is
// another size that fits as many with the same rounding, or 0.
func inferBlocking(rows []*row) (best blocking, fitting, rival int) {
	var sizes []int
	for power := range bits.Len(workload.MaxTokens) {
		sizes = append(sizes, 1<<power)
	}
	distance := func(size int) int { return max(size-512, 512-size) }
	slices.SortFunc(sizes, func(a, b int) int { return cmp.Compare(distance(a), distance(b)) })

	fitting = -1
	for _, roundUp := range []bool{true, false} {
		for _, size := range sizes {
			rule, count := blocking{size, roundUp}, len(rows)
			for i := 0; i < len(rows) && count >= fitting; i++ {
				if rows[i].blocks != rule.blocks(rows[i].input) {
					count--
				}
			}
			if count > fitting {
				best, fitting, rival = rule, count, 0
			} else if count == fitting && rival == 0 && roundUp == best.roundUp {
				rival = size
			}
		}
	}
	return best, fitting, rival
}
