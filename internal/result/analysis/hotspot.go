package analysis

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/turnload/turnload/internal/stats"
)

// An Interval holds a figure's true value nine times in ten.
type Interval struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// hotspotBlocks is the number of stretches of a run that are resampled. Whole
// stretches keep together the requests that one incident slowed.
const hotspotBlocks = 20

// workerTTFTs are the steady TTFTs of one worker, the longest first.
type workerTTFTs struct {
	values  []blockValue
	inBlock [hotspotBlocks]int
}

type blockValue struct {
	ttft  float64
	block int
}

func (a *analyzer) measureHotspot() {
	var p90s []float64
	for _, worker := range a.Workers {
		if worker.TTFT.P90 != nil {
			p90s = append(p90s, *worker.TTFT.P90)
		}
	}
	if len(p90s) == 0 {
		return
	}
	a.HotspotIndex = stats.Ratio(slices.Max(p90s), stats.Percentile(p90s, 0.5))
	if len(p90s) > 1 && a.HotspotIndex != nil {
		a.HotspotInterval = hotspotInterval(*a.HotspotIndex, a.ttftsByWorker())
	}
}

func (a *analyzer) ttftsByWorker() []workerTTFTs {
	workers, count, seen := make([]workerTTFTs, len(a.WorkerIDs)), a.Facts.Windows.Steady.TTFT.Count, 0
	for _, r := range a.Requests {
		if r.Steady && r.OK && r.Worker != None && r.TTFT > 0 {
			w, block := &workers[r.Worker], min(seen*hotspotBlocks/max(count, 1), hotspotBlocks-1)
			w.values = append(w.values, blockValue{r.TTFT, block})
			w.inBlock[block]++
			seen++
		}
	}
	for _, w := range workers {
		slices.SortFunc(w.values, func(x, y blockValue) int { return cmp.Compare(y.ttft, x.ttft) })
	}
	return slices.DeleteFunc(workers, func(w workerTTFTs) bool { return w.values == nil })
}

// hotspotInterval is nil if a worker has too few requests for a p90. The
// highest of several noisy figures is too high, so the margin is one that holds
// for every worker's ratio to the median at once.
func hotspotInterval(index float64, workers []workerTTFTs) *Interval {
	const leastRequests, resamples = 10, 200
	if len(workers) < 2 || slices.ContainsFunc(workers, func(w workerTTFTs) bool { return len(w.values) < leastRequests }) {
		return nil
	}
	observed := logRatios(workers, [hotspotBlocks]int(slices.Repeat([]int{1}, hotspotBlocks)))
	random := rand.New(rand.NewPCG(1, 1)) // the same folder gives the same figures
	margins := make([]float64, resamples)
	for i := range margins {
		var weights [hotspotBlocks]int
		for range weights {
			weights[random.IntN(hotspotBlocks)]++
		}
		for worker, ratio := range logRatios(workers, weights) {
			margins[i] = max(margins[i], orZero(math.Abs(ratio-observed[worker])))
		}
	}
	factor := math.Exp(stats.Percentile(margins, 0.9))
	return &Interval{max(1, index/factor), index * factor}
}

// logRatios returns the log of each worker's p90 over the median's, with each
// block counted by its weight. It is NaN for a worker that has no request then.
func logRatios(workers []workerTTFTs, weights [hotspotBlocks]int) []float64 {
	p90s := make([]float64, len(workers))
	for i := range workers {
		p90s[i] = workers[i].p90(weights)
	}
	median := stats.Percentile(slices.DeleteFunc(slices.Clone(p90s), math.IsNaN), 0.5)
	for i := range p90s {
		p90s[i] = math.Log(p90s[i] / median)
	}
	return p90s
}

func (w *workerTTFTs) p90(weights [hotspotBlocks]int) float64 {
	total, above := 0, 0
	for block, count := range w.inBlock {
		total += weights[block] * count
	}
	for _, value := range w.values {
		above += weights[value.block]
		if 10*above > total {
			return value.ttft
		}
	}
	return math.NaN()
}
