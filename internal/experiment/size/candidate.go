package size

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/model/shape"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/stats"
)

// A candidate is a set-up on its way to a count of workers. One goroutine at a time works on it.
type candidate struct {
	sizing.Choice
	spec  run.Spec
	basis *worker.Basis
	// lost is how many workers each pool loses as a trial's steady window starts.
	lost int
	// A disaggregated set-up has splits for the counts that were tried. Others begin with prefillShare of the workers that are left.
	splits       map[int]pools
	prefillShare float64
	// hardestRound had the most misses at the last count that had several. It shows which pool is short.
	hardestRound int
	// By a sketch, keepsUp workers get through the work, and sketched ones hold the targets.
	keepsUp, sketched int

	// tried has the trials of each count, in the order of the rounds.
	tried map[int][]trial
	// workers hold the targets by so many rounds. If it is 0, reason may say why no count does.
	workers, rounds int
	reason          string
	// dearerThan, unless 0, is the least that it may cost, if that is the reason.
	dearerThan float64
	// These counts are 0 until they are found: the ends of the range by the trials' luck alone, and with the worker's error.
	luckyLow, luckyHigh, low, high int
}

// pools counts all workers of a cluster, and those of them that only prefill.
type pools struct{ all, prefill int }

func (c *candidate) sides() int {
	if c.Disaggregated {
		return 2
	}
	return 1
}

func (c *candidate) spares() int { return c.lost * c.sides() }
func (c *candidate) least() int  { return c.spares() + c.sides() }

func (c *candidate) pools(workers int) pools {
	if !c.Disaggregated {
		return pools{all: workers}
	} else if split, known := c.splits[workers]; known {
		return split
	}
	left := workers - c.spares()
	return pools{workers, c.lost + min(max(1, int(math.Round(c.prefillShare*float64(left)))), left-1)}
}

// with returns the run on a cluster, before any of its workers are lost.
func (c *candidate) with(p pools) run.Spec {
	spec := c.spec
	if c.Disaggregated {
		spec.Disaggregate(p.prefill, p.all-p.prefill)
	} else {
		spec.SetWorkers(p.all)
	}
	return spec
}

// variant returns an untried copy, which its caller changes.
func (c *candidate) variant() *candidate {
	v := *c
	v.tried, v.splits, v.workers, v.hardestRound = make(map[int][]trial), make(map[int]pools), 0, 0
	if c.workers > 0 {
		v.prefillShare = float64(c.pools(c.workers).prefill-c.lost) / float64(c.workers-c.spares())
	}
	return &v
}

// counts returns those that have been tried, in rising order.
func (c *candidate) counts() []int { return slices.Sorted(maps.Keys(c.tried)) }

// simplerFirst orders set-ups that cost the same.
func simplerFirst(a, b *candidate) int {
	const fp8 = string(shape.FP8)
	return cmp.Or(cmp.Compare(a.sides(), b.sides()), stats.FalseFirst(a.KVCacheDType == fp8, b.KVCacheDType == fp8), cmp.Compare(a.HostGiB, b.HostGiB))
}
