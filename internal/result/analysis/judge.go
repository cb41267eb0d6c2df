package analysis

import (
	"cmp"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

const (
	// fullPool is the share of a KV pool from which it counts as full.
	fullPool = 0.9
	// clientJitter is the delay, in seconds, that any busy client has now and then.
	clientJitter = 0.010
)

// A judge finds the cause of a slow request. It estimates how many seconds each
// candidate cost, and names the largest if together they explain at least half
// of the time by which the request was slower than an unhindered one.
type judge struct {
	*analyzer
	// An unhindered request takes baseTTFT, plus perToken for each token that it
	// prefills, to its first token, and baseTPOT for each later one.
	baseTTFT, perToken, baseTPOT float64
	lines                        []line
	scrapes                      []*scraped
	// clientLate is the client's lateness, summed up to each of Samples.
	clientLate []float64
}

// A line is the traffic of one worker.
type line struct {
	// In the order of dispatch: when, and the latest first token up to there.
	dispatched, cleared []float64
	finished            []float64
	// In the order of first tokens: when, and the tokens prefilled up to there.
	firstTokens, prefilled []float64
}

func (a *analyzer) newJudge() *judge {
	j := &judge{analyzer: a, scrapes: a.scrapedByWorker()}
	j.calibrate()
	for _, requests := range a.byWorker(prefiller) {
		j.lines = append(j.lines, j.newLine(requests))
	}
	sum := 0.0
	for _, sample := range a.Samples {
		if sample.SchedulingDelayS > clientJitter {
			sum += min(sample.SchedulingDelayS, 1e6)
		}
		j.clientLate = append(j.clientLate, sum)
	}
	return j
}

// computed returns the tokens that a request prefilled; without a reported
// hit, those that it must have.
func (j *judge) computed(r *Request) float64 {
	if j.HitKnown(r) {
		return float64(r.Uncached())
	}
	return float64(r.Input - r.Expected)
}

// calibrate reads the server's speed off the run's quickest requests, of any window.
func (j *judge) calibrate() {
	var ttfts, tpots, sizes []float64
	for _, r := range j.Requests {
		if r.OK && !math.IsNaN(r.TTFT) {
			ttfts, sizes = append(ttfts, r.TTFT), append(sizes, j.computed(r))
		}
		if r.OK && !math.IsNaN(r.TPOT) {
			tpots = append(tpots, r.TPOT)
		}
	}
	j.baseTTFT, j.baseTPOT = percentile(ttfts, 0.05), percentile(tpots, 0.05)
	// Only prompts well above the smallest show what a token costs.
	small := percentile(sizes, 0.05)
	large := max(2*small+64, percentile(sizes, 0.99)/2)
	var slopes []float64
	for _, r := range j.Requests {
		if size := j.computed(r); r.OK && size >= large && !math.IsNaN(r.TTFT) {
			slopes = append(slopes, max(0, r.TTFT-j.baseTTFT)/(size-small))
		}
	}
	j.perToken = percentile(slopes, 0.25)
}

// percentile sorts values, and is 0 without any.
func percentile(values []float64, p float64) float64 {
	if slices.Sort(values); len(values) == 0 {
		return 0
	}
	return stats.Quantile(values, p)
}

func (j *judge) newLine(requests []*Request) line {
	var l line
	latest := math.Inf(-1)
	for _, r := range requests {
		if !math.IsNaN(r.TTFT) {
			latest = max(latest, r.FirstToken())
		}
		l.dispatched, l.cleared, l.finished = append(l.dispatched, r.Dispatch), append(l.cleared, latest), append(l.finished, r.Finish)
	}
	slices.Sort(l.finished)
	requests = slices.DeleteFunc(requests, func(r *Request) bool { return math.IsNaN(r.TTFT) })
	slices.SortFunc(requests, func(x, y *Request) int { return cmp.Compare(x.FirstToken(), y.FirstToken()) })
	sum := 0.0
	for _, r := range requests {
		sum += j.computed(r)
		l.firstTokens, l.prefilled = append(l.firstTokens, r.FirstToken()), append(l.prefilled, sum)
	}
	return l
}

// before counts the sorted times below at.
func before(times []float64, at float64) int {
	count, _ := slices.BinarySearch(times, at)
	return count
}

// sumOf returns the sum of the first count values, given their running sums.
func sumOf(sums []float64, count int) float64 {
	if count == 0 {
		return 0
	}
	return sums[count-1]
}

func (l *line) inFlight(at float64) int { return before(l.dispatched, at) - before(l.finished, at) }

// A suspect is a cause and the seconds that it cost.
type suspect struct {
	cause   Cause
	seconds float64
}

func (j *judge) cause(r *Request) Cause {
	switch {
	case !r.OK:
		return Error
	case r.engine.preempted:
		return FullPool
	}
	excess, suspects := j.suspects(r)
	explained := 0.0
	for _, s := range suspects {
		explained += s.seconds
	}
	switch {
	// What is hardly slower than the quickest has no cause but the server's own speed.
	case excess <= orZero(r.TTFT)/10:
		return Unknown
	case explained >= excess/2:
		return slices.MaxFunc(suspects, func(x, y suspect) int { return cmp.Compare(x.seconds, y.seconds) }).cause
	case j.isCrowded(r):
		return Queue
	}
	return Unknown
}

// suspects looks at the phase in which a request was slow: the one whose limit
// it broke, or else the one in which it lost more time.
func (j *judge) suspects(r *Request) (excess float64, suspects []suspect) {
	waiting, decoding := orZero(r.TTFT-j.baseTTFT), decodeExcess(r, j.baseTPOT)
	slo, record := j.Targets.SLO, &metrics.Record{Status: metrics.StatusOK, InputLength: int(r.Input), TTFTS: known(r.TTFT), TPOTS: known(r.TPOT)}
	lateStart := !metrics.SLO{TTFTS: slo.TTFTS, PrefillRate: slo.PrefillRate}.Met(record)
	slowTokens := !metrics.SLO{TPOTS: slo.TPOTS}.Met(record)
	if lateStart == slowTokens {
		// Any batch decodes slower than the quickest, so only time beyond the usual counts here.
		lateStart = waiting+j.dispatchLag(r) >= decodeExcess(r, stats.Or(j.Summary.Windows.Steady.TPOT.P50, 0))
	}
	if lateStart {
		return waiting + j.dispatchLag(r), j.startSuspects(r, waiting)
	}
	stall := j.stall(r)
	return decoding, []suspect{{PrefillInterference, stall}, {ClientLag, j.clientLateness(r.FirstToken(), r.Finish, decoding-stall)}}
}

func (j *judge) startSuspects(r *Request, excess float64) []suspect {
	waited, full := j.wait(r)
	waited = min(waited, excess)
	queue := suspect{Queue, waited}
	if full {
		queue.cause = FullPool
	}
	var lost float64
	if j.HitKnown(r) {
		lost = float64(max(0, r.Expected-r.Cached))
	}
	// The time left after the wait bounds its own prefill.
	perToken := min(j.perToken, (excess-waited)/max(1, j.computed(r)))
	late := j.clientLateness(r.Dispatch, r.FirstToken(), excess-waited-j.computed(r)*perToken)
	return []suspect{
		{ClientLag, j.dispatchLag(r) + late},
		queue,
		{LostCache, lost * perToken},
		{LargeInput, (j.computed(r) - lost) * perToken},
	}
}

// dispatchLag is 0 under a cap on the rate, where waiting is what was asked for.
func (run *Run) dispatchLag(r *Request) float64 {
	if run.Settings.MaxRequestRate > 0 {
		return 0
	}
	return float64(r.lag)
}

// clientLateness sums the client's worst delay in each second that overlaps a
// span. The delay may have missed the span, so it gets only what is unexplained.
func (j *judge) clientLateness(from, to, unexplained float64) float64 {
	index := func(at float64) int {
		i, _ := slices.BinarySearchFunc(j.Samples, at, func(s metrics.Sample, at float64) int { return cmp.Compare(j.Since(s.Unix), at) })
		return i
	}
	late := sumOf(j.clientLate, min(index(to)+1, len(j.Samples))) - sumOf(j.clientLate, index(from))
	return max(0, min(late, unexplained))
}

// wait returns how long a request waited for its worker, and whether for want of KV blocks.
func (j *judge) wait(r *Request) (seconds float64, full bool) {
	if r.Worker != None {
		// Those dispatched earlier are prefilled first.
		l := &j.lines[r.Worker]
		if ahead := before(l.dispatched, r.Dispatch); ahead > 0 {
			seconds = max(0, min(l.cleared[ahead-1], r.FirstToken())-r.Dispatch)
		}
	}
	if t := r.engine; t.index != None {
		seconds = max(seconds, float64(t.scheduled))
		pool, middle := j.pools[t.index], r.Dispatch+float64(t.scheduled)/2
		if handover := float64(t.admitted - t.prefillDone); t.lastIndex != t.index && t.prefillDone > 0 && handover > 0 {
			if handover > seconds {
				pool, middle = j.pools[t.lastIndex], r.Dispatch+float64(t.admitted)-handover/2
			}
			seconds += handover
		}
		if reading, ok := pool.near(middle); ok {
			return seconds, reading.Held >= fullPool || float64(reading.FreeBlocks)*float64(j.EngineBlock) < j.computed(r)
		}
	}
	queued, full := j.scrapedQueue(r)
	if queued && r.engine.index == None {
		seconds = max(seconds, r.TTFT-j.baseTTFT-j.perToken*j.computed(r))
	}
	return seconds, full
}

// scrapedQueue reports whether a request's worker had a queue, and a full pool,
// while it waited. If its worker is not known, all must have had one.
func (j *judge) scrapedQueue(r *Request) (queued, full bool) {
	targets := j.scraped
	if r.Worker != None && j.scrapes[r.Worker] != nil {
		targets = j.scrapes[r.Worker : r.Worker+1]
	}
	queued, full = len(targets) > 0, len(targets) > 0
	for _, target := range targets {
		if reading, ok := target.near(r.Dispatch + r.TTFT/2); target.role != scrape.Decode {
			queued = queued && ok && reading.Waiting > 0 && reading.At >= r.Dispatch && reading.At <= r.FirstToken()
			full = full && ok && reading.Held >= fullPool
		}
	}
	return queued, full
}

// stall returns how long other requests' prefills held up a reply.
func (j *judge) stall(r *Request) float64 {
	if r.engine.decoded {
		return float64(r.engine.stalled)
	}
	if r.Worker == None || j.split {
		return 0
	}
	l := &j.lines[r.Worker]
	const tick = 1e-6 // which sets the request's own first token apart
	tokens := sumOf(l.prefilled, before(l.firstTokens, r.Finish+tick)) - sumOf(l.prefilled, before(l.firstTokens, r.FirstToken()+tick))
	return max(0, tokens) * j.perToken
}

// isCrowded reports whether a request found its worker with at least twice the
// requests in flight that the others had on average, and two more.
func (j *judge) isCrowded(r *Request) bool {
	// So many names are no workers, and would make this quadratic.
	const maxWorkers = 1024
	if r.Worker == None || len(j.Workers) < 2 || len(j.lines) > maxWorkers {
		return false
	}
	total := 0
	for i := range j.lines {
		total += j.lines[i].inFlight(r.Dispatch)
	}
	own := j.lines[r.Worker].inFlight(r.Dispatch)
	return float64(own) >= 2*float64(total-own)/float64(len(j.Workers)-1)+2
}
