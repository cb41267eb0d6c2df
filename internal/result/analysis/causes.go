package analysis

import (
	"cmp"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// clientJitter is the delay, in seconds, that any busy client has now and then.
const clientJitter = 0.010

// A diagnosis finds the cause of a slow request. It estimates how many seconds each
// candidate cost, and names the largest if together they explain at least half
// of the time by which the request was slower than an unhindered one.
type diagnosis struct {
	*analyzer
	// An unhindered request takes baseTTFT, plus perToken for each token that it
	// prefills, to its first token, and baseTPOT for each later one.
	baseTTFT, perToken, baseTPOT float64
	// usualDepth is the depth of the prefills that show perToken.
	usualDepth float64
	// traffic is by the worker that prefilled, and decodeTraffic by that of a disaggregated cluster which decoded.
	traffic, decodeTraffic []traffic
	batchCosts             []batchCost
	scrapedPrefillers      []*scraped
	// inLockstep has the ranks of each server whose ranks are known to wait for each other's steps.
	inLockstep map[string][]int32
	// clientLate[i] is the client's lateness, summed over the first i Samples.
	clientLate []float64
}

func (a *analyzer) newDiagnosis() *diagnosis {
	d := &diagnosis{analyzer: a, clientLate: []float64{0}}
	d.measureBaseSpeed()
	for worker, requests := range a.byWorker(prefillWorker) {
		d.traffic = append(d.traffic, d.newTraffic(int32(worker), requests))
	}
	for worker, requests := range a.byWorker(decodeWorker) {
		d.decodeTraffic = append(d.decodeTraffic, d.newTraffic(int32(worker), requests))
	}
	for _, requests := range a.byWorker((*Request).Decoder) {
		d.batchCosts = append(d.batchCosts, d.newBatchCost(requests))
	}
	for _, server := range a.prefillers {
		d.scrapedPrefillers = append(d.scrapedPrefillers, &server.scraped)
	}
	if a.BuiltIn() && a.Cluster.Simulator.Lockstep {
		d.inLockstep = make(map[string][]int32)
		for worker, id := range a.WorkerIDs {
			d.inLockstep[id.Server] = append(d.inLockstep[id.Server], int32(worker))
		}
	}
	sum := 0.0
	for _, sample := range a.Facts.Samples {
		if sample.SchedulingDelayS > clientJitter {
			sum += min(sample.SchedulingDelayS, 1e6)
		}
		d.clientLate = append(d.clientLate, sum)
	}
	return d
}

// computed returns the tokens that a request prefilled; without a reported
// hit, those that it must have.
func (d *diagnosis) computed(r *Request) float64 {
	if d.HitKnown(r) {
		return float64(r.Uncached())
	}
	return float64(r.Input - r.Expected)
}

// measureBaseSpeed reads the server's speed off the run's quickest requests, of any window.
func (d *diagnosis) measureBaseSpeed() {
	var ttfts, tpots, sizes []float64
	for _, r := range d.Requests {
		if r.OK && !math.IsNaN(r.TTFT) {
			ttfts, sizes = append(ttfts, r.TTFT), append(sizes, d.computed(r))
		}
		if r.OK && !math.IsNaN(r.TPOT) {
			tpots = append(tpots, r.TPOT)
		}
	}
	d.baseTTFT, d.baseTPOT = stats.Percentile(ttfts, 0.05), stats.Percentile(tpots, 0.05)
	// Only prompts well above the smallest show what a token costs.
	small := stats.Percentile(sizes, 0.05)
	large := max(2*small+64, stats.Percentile(sizes, 0.99)/2)
	var slopes, depths []float64
	for _, r := range d.Requests {
		if size := d.computed(r); r.OK && size >= large && !math.IsNaN(r.TTFT) {
			slopes = append(slopes, max(0, r.TTFT-d.baseTTFT)/(size-small))
			depths = append(depths, d.depth(r))
		}
	}
	d.perToken, d.usualDepth = stats.Percentile(slopes, 0.25), stats.Percentile(depths, 0.25)
}

// depth returns how many tokens come before the mean token that a request prefilled.
func (d *diagnosis) depth(r *Request) float64 { return float64(r.Input) - d.computed(r)/2 }

// A cost is a cause and the seconds that it cost.
type cost struct {
	cause   Cause
	seconds float64
}

func (d *diagnosis) cause(r *Request) Cause {
	switch {
	case r.Failed:
		return Error
	case !r.OK:
		return Cancelled
	}
	lateStart := d.startedLate(r)
	switch {
	case lateStart && r.sinceFirstAttempt > orZero(r.TTFT):
		return EarlierAttempts
	case r.engine.preempted:
		return FullPool
	}
	// A slow gateway delays the quickest requests too, so it shows in no excess over them. The simulator's own front end is no gateway.
	if outside := d.outsideEngine(r) - d.frontEnd(r); lateStart && outside >= (r.TTFT+d.dispatchLag(r))/2 && d.clientLateness(r.Dispatch, r.FirstToken(), outside) < outside/2 {
		return OutsideEngine
	}
	excess, costs := d.costs(r, lateStart)
	explained := 0.0
	for _, s := range costs {
		explained += s.seconds
	}
	switch {
	// What is hardly slower than the quickest has no cause but the server's own speed.
	case excess <= orZero(r.TTFT)/10:
		return Unknown
	case explained >= excess/2:
		return slices.MaxFunc(costs, func(x, y cost) int { return cmp.Compare(x.seconds, y.seconds) }).cause
	case lateStart && d.isCrowded(r):
		return Queue
	case !d.Disaggregated && d.isCrowded(r):
		return LargeContext
	}
	return Unknown
}

// startedLate tells the phase in which a request was slow: the one whose limit
// it broke, or else the one in which it lost more time.
func (d *diagnosis) startedLate(r *Request) bool {
	lateStart, slowTokens := d.brokenLimits(r)
	if lateStart != slowTokens {
		return lateStart
	}
	// Any batch decodes slower than the quickest, so only time beyond the usual counts here.
	return r.sinceFirstAttempt+orZero(r.TTFT-d.baseTTFT)+d.dispatchLag(r) >= decodeExcess(r, stats.Or(d.Facts.Windows.Steady.TPOT.P50, 0))
}

// costs returns by how much a phase took longer than it need have, and what may explain that.
func (d *diagnosis) costs(r *Request, lateStart bool) (excess float64, costs []cost) {
	waiting, decoding := orZero(r.TTFT-d.baseTTFT), decodeExcess(r, d.baseTPOT)
	if lateStart {
		return waiting + d.dispatchLag(r), d.firstTokenCosts(r, waiting)
	}
	stall := d.stall(r)
	batching := max(0, min(d.batching(r), decoding-stall))
	late := d.clientLateness(r.FirstToken(), r.Finish, decoding-stall-batching)
	return decoding, []cost{{PrefillInterference, stall}, {LargeContext, batching}, {ClientLag, late}}
}

func (d *diagnosis) firstTokenCosts(r *Request, excess float64) []cost {
	waited, shortage := d.wait(r)
	waited = min(waited, excess)
	queue := cost{Queue, waited}
	if shortage != nil {
		queue.cause = FullPool
	}
	var lost float64
	if d.HitKnown(r) {
		lost = float64(max(0, max(r.Expected, d.changes[r].resent)-r.Cached))
	}
	// Attention makes a token dearer by at most its depth, and the time left after the wait bounds its own prefill.
	perToken := min(d.perToken*max(1, d.depth(r)/max(1, d.usualDepth)), (excess-waited)/max(1, d.computed(r)))
	late := d.clientLateness(r.Dispatch, r.FirstToken(), excess-waited-d.computed(r)*perToken)
	return []cost{
		{ClientLag, d.dispatchLag(r) + late},
		queue,
		{LostCache, lost * perToken},
		{LargeInput, (d.computed(r) - lost) * perToken},
	}
}

// dispatchLag is 0 under a cap on the rate, where waiting is what was asked for.
func (run *Run) dispatchLag(r *Request) float64 {
	if run.MaxRequestRate > 0 {
		return 0
	}
	return float64(r.lag)
}

// clientLateness sums the client's worst delay in each second that overlaps a
// span. The delay may have missed the span, so it gets only what is unexplained.
func (d *diagnosis) clientLateness(from, to, unexplained float64) float64 {
	index := func(at float64) int {
		i, _ := slices.BinarySearchFunc(d.Facts.Samples, at, func(s metrics.Sample, at float64) int { return cmp.Compare(d.Since(s.Unix), at) })
		return i
	}
	late := d.clientLate[min(index(to)+1, len(d.Facts.Samples))] - d.clientLate[index(from)]
	return max(0, min(late, unexplained))
}

// stall returns how long other requests' prefills held up a reply.
func (d *diagnosis) stall(r *Request) float64 {
	stalled := float64(r.engine.stalled)
	if r.Worker == None || d.Disaggregated {
		return stalled
	}
	// A tick sets the request's own first token apart.
	prefillTime := func(worker int32) float64 {
		return max(0, d.traffic[worker].prefilledBetween(r.FirstToken()+tick, r.Finish+tick)) * d.perToken
	}
	if !r.engine.decoded {
		stalled = prefillTime(r.Worker)
	}
	for _, rank := range d.inLockstep[d.WorkerIDs[r.Worker].Server] {
		if rank != r.Worker {
			stalled += prefillTime(rank)
		}
	}
	return stalled
}

// isCrowded reports whether a request found its worker with at least twice the
// requests in flight that the others had on average, and two more.
func (d *diagnosis) isCrowded(r *Request) bool {
	// So many names are no workers, and would make this quadratic.
	const maxWorkers = 1024
	if r.Worker == None || len(d.Workers) < 2 || len(d.traffic) > maxWorkers {
		return false
	}
	total := 0
	for i := range d.traffic {
		total += d.traffic[i].inFlight(r.Dispatch)
	}
	own := d.traffic[r.Worker].inFlight(r.Dispatch)
	return float64(own) >= 2*float64(total-own)/float64(len(d.Workers)-1)+2
}
