// Package reuse says how much of a workload's input one prefix cache would
// serve, for every size and every time to live at once.
//
// The cache is LRU, and drops a prompt's tail before its head. Then a block is
// a hit if no more blocks than the cache holds have been used since, itself
// included (Mattson's stack distance), so one pass serves all sizes. Only
// prompts enter the cache, and a request takes no time.
package reuse

import (
	"math"
	"sort"
	"time"

	"github.com/turnload/turnload/internal/workload"
)

// A Request is a turn at the time when it is sent.
type Request struct {
	At   time.Duration
	Turn *workload.Turn
	// Pass tells copies of the trace apart. They share only the system prompt.
	Pass int
}

// A Curve holds every reuse of a workload.
type Curve struct {
	blockSize int
	input     int64
	runs      []run
}

// A run is blocks of one prompt that one earlier request was the last to use.
type run struct {
	// above counts the blocks that have been used more recently than the run's first.
	above  int64
	tokens int
	age    time.Duration
}

// Measure plays requests, which must be in time order. Those before time 0 only warm the cache.
func Measure(t *workload.Trace, requests []Request) *Curve {
	c := &Curve{blockSize: t.BlockSize}
	// held has the blocks that each request was the last to use.
	held := make(prefixSums, len(requests))
	users := lastUsers{nodes: t.HighestNodeNumber() + 1}
	var stored int64
	for i, r := range requests {
		// A run nearer the tail was used longer ago, so taking it out leaves the distances of the others.
		for node := r.Turn.Prefix; node != nil; {
			user, end := *users.of(node, r.Pass), node.Blocks
			for ; node != nil && *users.of(node, r.Pass) == user; node = node.Parent {
				*users.of(node, r.Pass) = int32(i + 1)
			}
			if user == 0 {
				continue
			}
			earlier := int(user) - 1
			if r.At >= 0 {
				tokens := min(end*c.blockSize, r.Turn.Input) - node.Len()*c.blockSize
				c.runs = append(c.runs, run{stored - held.through(earlier), tokens, r.At - requests[earlier].At})
			}
			held.add(earlier, -int64(end-node.Len()))
			stored -= int64(end - node.Len())
		}
		held.add(i, int64(r.Turn.Prefix.Len()))
		stored += int64(r.Turn.Prefix.Len())
		if r.At >= 0 {
			c.input += int64(r.Turn.Input)
		}
	}
	return c
}

// lastUsers holds, for each node of each pass, the number from 1 of the last request that used it.
type lastUsers struct {
	nodes  int
	passes [][]int32
}

func (u *lastUsers) of(node *workload.Node, pass int) *int32 {
	if node.SystemPrompt {
		pass = 0
	}
	for len(u.passes) <= pass {
		u.passes = append(u.passes, make([]int32, u.nodes))
	}
	return &u.passes[pass][node.Number]
}

// prefixSums is a Fenwick tree.
type prefixSums []int64

func (p prefixSums) add(i int, n int64) {
	for ; i < len(p); i |= i + 1 {
		p[i] += n
	}
}

// through returns the sum from 0 to i.
func (p prefixSums) through(i int) (sum int64) {
	for ; i >= 0; i = i&(i+1) - 1 {
		sum += p[i]
	}
	return sum
}

func (c *Curve) ratio(hit func(run) int64) float64 {
	var hits int64
	for _, r := range c.runs {
		hits += hit(r)
	}
	return float64(hits) / float64(max(1, c.input))
}

// Ideal returns the hit ratio of a cache that never evicts.
func (c *Curve) Ideal() float64 { return c.BySize(math.MaxInt64) }

// BySize returns the hit ratio of a cache that holds so many tokens, in whole blocks.
func (c *Curve) BySize(tokens int64) float64 {
	size := int64(c.blockSize)
	return c.ratio(func(r run) int64 { return min(int64(r.tokens), max(0, tokens/size-r.above)*size) })
}

// ByTTL returns the hit ratio of a cache of any size that keeps a block so long after its last use.
func (c *Curve) ByTTL(ttl time.Duration) float64 {
	return c.ratio(func(r run) int64 {
		if r.age > ttl {
			return 0
		}
		return int64(r.tokens)
	})
}

// SizeWithin returns the fewest tokens with which the hit ratio falls short of the ideal by at most loss.
func (c *Curve) SizeWithin(loss float64) int64 {
	size, most := int64(c.blockSize), int64(0)
	for _, r := range c.runs {
		most = max(most, r.above+int64(r.tokens)/size+1)
	}
	wanted := c.Ideal() - loss
	return size * int64(sort.Search(int(most), func(blocks int) bool { return c.BySize(int64(blocks)*size) >= wanted }))
}
