package client

import (
	"cmp"
	"math/bits"
	"slices"
	"time"
)

// The gaps in a bucket share the leading gapBits bits of their microseconds, so
// they are within 1/16 of each other.
const gapBits = 5

// Gaps counts the times between token events, in buckets. The zero value is empty.
type Gaps struct {
	buckets []gapBucket
	last    int // the bucket of the last gap, which most often is that of the next
}

type gapBucket struct {
	lowest int64 // microseconds
	count  int64
	sum    time.Duration
}

// Add counts a gap. Only a new bucket may allocate.
func (g *Gaps) Add(gap time.Duration) {
	bucket, _ := g.bucketOf(gap)
	bucket.count++
	bucket.sum += gap
}

// AddAll counts the gaps from one time through later ones, and returns the longest.
// It is faster than Add where a gap is much like the one before, as those of a simulated decode are.
func (g *Gaps) AddAll(from time.Duration, times []time.Duration) (longest time.Duration) {
	for len(times) > 0 {
		bucket, width := g.bucketOf(times[0] - from)
		lowest, start, count := time.Duration(bucket.lowest)*time.Microsecond, from, 0
		for _, at := range times {
			gap := at - from
			if count > 0 && (gap < lowest || gap >= lowest+width) {
				break
			}
			longest, from, count = max(longest, gap), at, count+1
		}
		bucket.count += int64(count)
		bucket.sum += from - start
		times = times[count:]
	}
	return longest
}

func (g *Gaps) bucketOf(gap time.Duration) (bucket *gapBucket, width time.Duration) {
	micros := max(0, gap.Microseconds())
	dropped := max(0, bits.Len64(uint64(micros))-gapBits)
	lowest := micros >> dropped << dropped
	if len(g.buckets) == 0 || g.buckets[g.last].lowest != lowest {
		i, found := slices.BinarySearchFunc(g.buckets, lowest, func(b gapBucket, lowest int64) int { return cmp.Compare(b.lowest, lowest) })
		if !found {
			g.buckets = slices.Insert(g.buckets, i, gapBucket{lowest: lowest})
		}
		g.last = i
	}
	return &g.buckets[g.last], time.Microsecond << dropped
}

// means returns each bucket's mean in microseconds and its count, shortest first.
func (g *Gaps) means() (pairs [][2]int64) {
	for _, b := range g.buckets {
		mean := b.sum / time.Duration(b.count)
		pairs = append(pairs, [2]int64{mean.Round(time.Microsecond).Microseconds(), b.count})
	}
	return pairs
}
