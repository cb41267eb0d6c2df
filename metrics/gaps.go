package metrics

import (
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/turnload/turnload/internal/stats"
)

// gapBits is how many leading bits the microseconds in a bucket share, which keeps them within 0.2%.
const gapBits = 10

// A gapTally gathers the gaps between token events in bounded memory. Its sums
// are of whole numbers, so the order of the records does not change them.
type gapTally struct {
	buckets  map[int64]gapBucket // by their lowest value
	longestS float64
}

type gapBucket struct{ count, micros float64 }

func (t *gapTally) add(r *Record) {
	if r.Buffered() {
		return
	}
	for _, pair := range r.ITLMicros {
		micros, count := pair[0], pair[1]
		if micros < 0 || count <= 0 || count > math.MaxInt32 {
			continue
		}
		if t.buckets == nil {
			t.buckets = make(map[int64]gapBucket)
		}
		dropped := max(0, bits.Len64(uint64(micros))-gapBits)
		lowest := micros >> dropped << dropped
		b := t.buckets[lowest]
		t.buckets[lowest] = gapBucket{b.count + float64(count), b.micros + float64(micros)*float64(count)}
		t.longestS = max(t.longestS, float64(micros)/1e6, stats.Or(r.MaxGapS, 0))
	}
}

func (t *gapTally) describe() Stats {
	if len(t.buckets) == 0 {
		return Stats{}
	}
	order := slices.Sorted(maps.Keys(t.buckets))
	var all gapBucket
	for _, lowest := range order {
		all.count += t.buckets[lowest].count
		all.micros += t.buckets[lowest].micros
	}
	valueAt := func(rank float64) (seconds float64) {
		for _, lowest := range order {
			b := t.buckets[lowest]
			seconds = b.micros / b.count / 1e6
			rank -= b.count
			if rank < 0 {
				break
			}
		}
		return seconds
	}
	at := func(p float64) *float64 {
		below, fraction := math.Modf(p * (all.count - 1))
		return new(stats.Quantile([]float64{valueAt(below), valueAt(below + 1)}, fraction))
	}
	return Stats{
		Count: int(all.count), Mean: new(all.micros / all.count / 1e6),
		P50: at(0.5), P90: at(0.9), P95: at(0.95), P99: at(0.99), Max: new(t.longestS),
	}
}
