package analysis

import (
	"cmp"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/stats"
)

// tick is the resolution of the records' times, in seconds.
const tick = 1e-6

// Leaves returns when a request was done with one of its workers: with a prefill worker, at its first token.
func (r *Request) Leaves(worker int32) float64 {
	if worker != r.Decoder() && !math.IsNaN(r.TTFT) {
		return r.FirstToken()
	}
	return r.Finish
}

// traffic is the requests of one worker, laid out for searching by time.
type traffic struct {
	// In the order of dispatch: the requests, when, and up to there the latest
	// first token and the latest start of a prefill, as far as that is known.
	requests                     []*Request
	dispatched, cleared, started []float64
	finished                     []float64
	// In the order of first tokens: when, and at index i the tokens that the first i prefilled.
	firstTokens, prefilled []float64
	scraped                *scraped
}

func (d *diagnosis) newTraffic(worker int32, requests []*Request) traffic {
	load := traffic{requests: requests, prefilled: []float64{0}, scraped: d.scrapeOf(worker)}
	cleared, started := math.Inf(-1), math.Inf(-1)
	for _, r := range requests {
		if !math.IsNaN(r.TTFT) {
			cleared = max(cleared, r.FirstToken())
		}
		if r.engine.index != None {
			started = max(started, r.Dispatch+float64(r.engine.scheduled))
		} else {
			started = max(started, cleared)
		}
		load.dispatched, load.finished = append(load.dispatched, r.Dispatch), append(load.finished, r.Leaves(worker))
		load.cleared, load.started = append(load.cleared, cleared), append(load.started, started)
	}
	slices.Sort(load.finished)
	answered := slices.DeleteFunc(slices.Clone(requests), func(r *Request) bool { return math.IsNaN(r.TTFT) })
	slices.SortFunc(answered, func(x, y *Request) int { return cmp.Compare(x.FirstToken(), y.FirstToken()) })
	for i, r := range answered {
		load.firstTokens = append(load.firstTokens, r.FirstToken())
		load.prefilled = append(load.prefilled, load.prefilled[i]+d.computed(r))
	}
	return load
}

// countBefore counts the sorted times below at.
func countBefore(times []float64, at float64) int {
	count, _ := slices.BinarySearch(times, at)
	return count
}

func (t *traffic) prefilledBetween(from, to float64) float64 {
	return t.prefilled[countBefore(t.firstTokens, to)] - t.prefilled[countBefore(t.firstTokens, from)]
}

func (t *traffic) inFlight(at float64) int {
	return countBefore(t.dispatched, at) - countBefore(t.finished, at)
}

// firstInLine returns the request that the worker had to admit next at some
// time while r waited. An engine admits none past one that does not fit.
func (d *diagnosis) firstInLine(r *Request, at float64) *Request {
	if r.Worker == None {
		return r
	}
	load := &d.traffic[r.Worker]
	if i := countBefore(load.started, at); i < len(load.requests) && load.dispatched[i] < r.Dispatch {
		return load.requests[i]
	}
	return r
}

// wait returns how long a request waited for its worker, and the want of KV blocks if that was why.
func (d *diagnosis) wait(r *Request) (seconds float64, shortage *PoolShortage) {
	if math.IsNaN(r.TTFT) {
		return 0, nil
	}
	if r.Worker != None {
		// Those dispatched earlier are prefilled first.
		load := &d.traffic[r.Worker]
		if ahead := countBefore(load.dispatched, r.Dispatch); ahead > 0 {
			seconds = max(0, min(load.cleared[ahead-1], r.FirstToken())-r.Dispatch)
		}
	}
	logged := r.engine
	if logged.index == None {
		if d.scrapedQueue(r) {
			seconds = max(seconds, r.TTFT-d.baseTTFT-d.perToken*d.computed(r))
		} else if d.scrapedNoQueue(r, seconds) {
			seconds = 0
		}
		return max(0, seconds-d.outsideEngine(r)), d.scrapedShortage(r, span{r.Dispatch, r.Dispatch + seconds})
	}

	seconds = max(seconds, float64(logged.scheduled)) - d.outsideEngine(r)
	engine, waiting := d.engines[logged.index], span{r.Dispatch, r.Dispatch + float64(logged.scheduled)}
	first := func(at float64) *Request { return d.firstInLine(r, at) }
	if handover := float64(logged.admitted - logged.prefillDone); logged.lastIndex != logged.index && logged.prefillDone > 0 && handover > 0 {
		if handover > seconds {
			engine, waiting = d.engines[logged.lastIndex], span{r.Dispatch + float64(logged.prefillDone), r.Dispatch + float64(logged.admitted)}
			first = func(float64) *Request { return r }
		}
		seconds += handover
	}
	if engine.pool == nil {
		return seconds, d.scrapedShortage(r, waiting)
	}
	return seconds, findShortage(r, engine.pool, float64(engine.blocks)*float64(d.EngineBlock), waiting, first)
}

// A PoolShortage is one reading of a KV pool that kept a request waiting.
type PoolShortage struct {
	Worker string `json:"worker"`
	// KVHeld is the share of the pool that running requests held, and KVNeeded the
	// share that the prompt first in line needed, if the pool's size is known.
	KVHeld   float64  `json:"kv_held"`
	KVNeeded *float64 `json:"kv_needed"`
	// OwnPrompt reports that the request itself was first in line.
	OwnPrompt bool `json:"own_prompt"`
}

// findShortage returns nil unless, for most of r's wait, a pool of so many tokens was
// nearly full or had no room for the request that was first in line.
func findShortage(r *Request, pool *Gauges, tokens float64, waiting span, first func(at float64) *Request) *PoolShortage {
	const looks, nearlyFull = 5, 0.9
	var found []PoolShortage
	for i := range looks {
		at := waiting.from + (float64(i)+0.5)/looks*(waiting.to-waiting.from)
		reading, ok := pool.near(at)
		// A cached prefix needs its blocks back too, unless others are holding it.
		next := first(at)
		needed := stats.Ratio(float64(next.Input-min(next.shared, next.Expected)), tokens)
		room := float64(1 - reading.Held)
		// Scrapes are a second apart, in which another prompt may have taken the room.
		if pool.Scraped {
			room /= 2
		}
		if ok && (reading.Held >= nearlyFull || needed != nil && room < *needed) {
			found = append(found, PoolShortage{pool.Name, float64(reading.Held), needed, next == r})
		}
	}
	if 2*len(found) <= looks {
		return nil
	}
	return &found[len(found)/2]
}

// candidateWorkers returns the scraped workers on which a request may have waited.
func (d *diagnosis) candidateWorkers(r *Request) []*scraped {
	if r.Worker != None && d.traffic[r.Worker].scraped != nil {
		return []*scraped{d.traffic[r.Worker].scraped}
	}
	return d.scrapedPrefillers
}

// scrapedShortage returns nil unless the pool was full wherever a request may have waited.
func (d *diagnosis) scrapedShortage(r *Request, waiting span) (shortage *PoolShortage) {
	for _, s := range d.candidateWorkers(r) {
		shortage = findShortage(r, &s.Gauges, s.poolTokens, waiting, func(at float64) *Request { return d.firstInLine(r, at) })
		if shortage == nil {
			break
		}
	}
	return shortage
}

// scrapedQueue reports whether there was a queue wherever a request waited.
func (d *diagnosis) scrapedQueue(r *Request) bool {
	waiting := func(s *scraped) float32 {
		reading, ok := s.near(r.Dispatch + r.TTFT/2)
		if !ok || reading.At < r.Dispatch || reading.At > r.FirstToken() {
			return 0
		}
		return reading.Waiting
	}
	// A router counts a request as waiting until its first token, so also this one.
	if slices.ContainsFunc(d.routers, func(t *scrapedServer) bool { return waiting(&t.scraped) > 1 }) && len(d.servers) == 0 {
		return true
	}
	workers := d.candidateWorkers(r)
	return len(workers) > 0 && !slices.ContainsFunc(workers, func(s *scraped) bool { return !(waiting(s) > 0) })
}

// scrapedNoQueue reports whether a request's worker had nothing waiting in the
// middle of a long wait, which must then have been somewhere else.
func (d *diagnosis) scrapedNoQueue(r *Request, wait float64) bool {
	const long = 1 // second, so that a scrape falls within it
	if wait < long || r.Worker == None || d.traffic[r.Worker].scraped == nil {
		return false
	}
	reading, ok := d.traffic[r.Worker].scraped.near(r.Dispatch + wait/2)
	return ok && reading.Waiting == 0 && span{r.Dispatch, r.Dispatch + wait}.holds(reading.At)
}

// WorkerState is a worker halfway to a request's first token, or to its end if it had none.
type WorkerState struct {
	// InFlight counts the run's other requests there.
	InFlight int      `json:"in_flight"`
	Waiting  *float64 `json:"waiting"`
	// KVHeld is the share of the pool that running requests hold.
	KVHeld *float64 `json:"kv_held"`
	// PrefilledTokens is what it prefilled for others while the request was under way.
	PrefilledTokens float64 `json:"prefilled_tokens"`
}

func (d *diagnosis) workerState(r *Request) *WorkerState {
	if r.Worker == None {
		return nil
	}
	load, at := &d.traffic[r.Worker], r.Dispatch+stats.Or(stats.Known(r.TTFT), r.Finish-r.Dispatch)/2
	state := d.stateAt(at, load, r.engine.index)
	state.PrefilledTokens = load.prefilledBetween(r.Dispatch, r.Finish+tick)
	if !math.IsNaN(r.TTFT) {
		state.PrefilledTokens = max(0, state.PrefilledTokens-d.computed(r))
	}
	return state
}

// decoderState describes a request's decode worker halfway through its reply.
func (d *diagnosis) decoderState(r *Request) *WorkerState {
	engine := r.engine.index
	if engine != None {
		engine = r.engine.lastIndex
	}
	return d.stateAt((r.FirstToken()+r.Finish)/2, &d.decodeTraffic[r.decodeWorker], engine)
}

func (d *diagnosis) stateAt(at float64, load *traffic, engine int32) *WorkerState {
	state := &WorkerState{InFlight: max(0, load.inFlight(at)-1)}
	if load.scraped != nil {
		if reading, ok := load.scraped.near(at); ok {
			state.Waiting, state.KVHeld = stats.Known(float64(reading.Waiting)), stats.Known(float64(reading.Held))
		}
	}
	if engine != None {
		if reading, ok := d.engines[engine].pool.near(at); ok {
			state.KVHeld = stats.Known(float64(reading.Held))
		}
	}
	return state
}
