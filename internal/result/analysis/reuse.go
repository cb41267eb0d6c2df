package analysis

import (
	"cmp"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/stats"
)

// Tokens puts every prompt token of some requests into exactly one class.
type Tokens struct {
	CachedOwn    int64 `json:"cached_own"`
	CachedShared int64 `json:"cached_shared"`
	// Lost tokens were expected in the cache and prefilled again.
	LostMoved        int64 `json:"lost_moved"`
	LostEvicted      int64 `json:"lost_evicted"`
	LostRounding     int64 `json:"lost_rounding"`
	LostUnattributed int64 `json:"lost_unattributed"`
	New              int64 `json:"new"`
}

// Lost sums the lost tokens, but for rounding, which no set-up avoids.
func (t *Tokens) Lost() int64 { return t.LostMoved + t.LostEvicted + t.LostUnattributed }

// Total sums the classes.
func (t *Tokens) Total() int64 {
	return t.CachedOwn + t.CachedShared + t.Lost() + t.LostRounding + t.New
}

func (t *Tokens) add(u Tokens) {
	t.CachedOwn += u.CachedOwn
	t.CachedShared += u.CachedShared
	t.LostMoved += u.LostMoved
	t.LostEvicted += u.LostEvicted
	t.LostRounding += u.LostRounding
	t.LostUnattributed += u.LostUnattributed
	t.New += u.New
}

// Reuse accounts for the prompt tokens of the steady successes.
type Reuse struct {
	Tokens
	// ByIdleTime leaves out each session's first request, which follows no other.
	ByIdleTime []IdleBand `json:"by_idle_time"`
}

// An IdleBand is the requests that came from FromS up to ToS after their
// session's previous one finished.
type IdleBand struct {
	FromS          float64  `json:"from_s"`
	ToS            *float64 `json:"to_s"`
	Requests       int      `json:"requests"`
	ExpectedTokens int64    `json:"expected_tokens"`
	LostTokens     int64    `json:"lost_tokens"`
	LostRatio      *float64 `json:"lost_ratio"`
}

func newReuse() *Reuse {
	reuse, from := &Reuse{}, 0.0
	for _, to := range []float64{1, 3, 10, 30, 100, 300} {
		reuse.ByIdleTime, from = append(reuse.ByIdleTime, IdleBand{FromS: from, ToS: &to}), to
	}
	reuse.ByIdleTime = append(reuse.ByIdleTime, IdleBand{FromS: from})
	return reuse
}

func (u *Reuse) addIdle(idle float64, expected int32, lost int64) {
	band := &u.ByIdleTime[slices.IndexFunc(u.ByIdleTime, func(b IdleBand) bool { return b.ToS == nil || idle < *b.ToS })]
	band.Requests++
	band.ExpectedTokens += int64(expected)
	band.LostTokens += lost
	band.LostRatio = stats.Ratio(band.LostTokens, band.ExpectedTokens)
}

// A history is where a session's context has been computed.
type history struct {
	started  bool
	finished float64
	// copies holds, for each worker, how much of the present context it computed.
	copies []contextCopy
}

type contextCopy struct{ worker, length int32 }

// keep notes that a worker has computed the context up to a length.
func (h *history) keep(worker, length int32) {
	if i := slices.IndexFunc(h.copies, func(c contextCopy) bool { return c.worker == worker }); i >= 0 {
		h.copies[i].length = max(h.copies[i].length, length)
	} else {
		h.copies = append(h.copies, contextCopy{worker, length})
	}
}

// advance moves on to the next prompt, of which no copy can hold more than was
// expected. It returns what its worker had of it, and what any did.
func (h *history) advance(r *Request) (here, anywhere int32) {
	for i := range h.copies {
		c := &h.copies[i]
		c.length = min(c.length, r.Expected)
		anywhere = max(anywhere, c.length)
		if c.worker == r.Worker {
			here = c.length
		}
	}
	return here, anywhere
}

// A cacheReplay replays the run to learn what each worker had computed at each dispatch.
type cacheReplay struct {
	*analyzer
	histories []history
	held      map[heldPrefix]struct{}
	served    map[int32]bool
	// prefilled holds the requests that got a first token, in that order, and
	// loses each one as it is entered.
	prefilled []*Request
}

func (a *analyzer) splitReuse() {
	if !slices.ContainsFunc(a.Requests, func(r *Request) bool { return r.Steady && a.HitKnown(r) }) {
		return
	}
	all := slices.Concat(a.primed, a.Requests)
	c := &cacheReplay{analyzer: a, histories: make([]history, len(a.Sessions)), held: make(map[heldPrefix]struct{}), served: make(map[int32]bool)}
	c.prefilled = slices.DeleteFunc(slices.Clone(all), func(r *Request) bool { return math.IsNaN(r.TTFT) })
	slices.SortFunc(c.prefilled, func(x, y *Request) int { return cmp.Compare(x.FirstToken(), y.FirstToken()) })
	a.prefixes.total()

	a.Reuse = newReuse()
	for _, r := range all {
		c.enterUntil(r.Dispatch)
		h := &c.histories[r.Session]
		here, anywhere := h.advance(r)
		if r.Steady && a.HitKnown(r) {
			tokens := c.classify(r, here, anywhere)
			a.Reuse.add(tokens)
			if h.started {
				a.Reuse.addIdle(r.Dispatch-h.finished, r.Expected, tokens.Lost())
			}
		}
		c.remember(h, r)
	}
}

func (c *cacheReplay) pass(r *Request) int32 {
	return int32(c.Sessions[r.Session].Arrival / max(1, c.Trace.Sessions))
}

func (c *cacheReplay) enterUntil(now float64) {
	for ; len(c.prefilled) > 0 && c.prefilled[0].FirstToken() < now; c.prefilled = c.prefilled[1:] {
		r := c.prefilled[0]
		c.served[r.Worker] = true
		// With one worker or none known, there is nothing to trace.
		if len(c.WorkerNames) > 1 && r.Worker != None {
			c.prefixes.hold(c.held, r.sharedNode, c.pass(r), r.Worker)
			c.prefixes.hold(c.held, r.sharedNode, c.pass(r), None)
		}
	}
}

func (c *cacheReplay) remember(h *history, r *Request) {
	h.started, h.finished = true, r.Finish
	if r.Worker == None || !r.OK && math.IsNaN(r.TTFT) {
		return
	}
	h.keep(r.Worker, r.Input)
	// In a split cluster the reply exists only on the decode worker.
	if replier := r.Worker; r.OK {
		if r.decodeWorker != None {
			replier = r.decodeWorker
		}
		h.keep(replier, r.Input+r.Output)
	}
}

// classify splits a prompt, given how much of its session's context its worker
// and any worker had computed.
func (c *cacheReplay) classify(r *Request, here, anywhere int32) Tokens {
	shared := min(r.Cached, r.shared)
	t := Tokens{CachedShared: int64(shared), CachedOwn: int64(r.Cached - shared), New: int64(r.Input - max(r.Expected, r.Cached))}
	lost := max(0, r.Expected-r.Cached)
	switch {
	case c.isRounding(r.Cached, r.Expected):
		t.LostRounding = int64(lost)
	case r.Worker == None:
		t.LostUnattributed = int64(lost)
	case len(c.WorkerNames) == 1 && !c.served[None]:
		t.LostEvicted = int64(lost)
	case !c.served[r.Worker]:
		t.LostMoved = int64(lost)
	default:
		here = max(here, min(r.shared, c.prefixes.longest(c.held, r.sharedNode, c.pass(r), r.Worker)))
		anywhere = max(anywhere, here, min(r.shared, c.prefixes.longest(c.held, r.sharedNode, c.pass(r), None)))
		here, anywhere = c.snap(here, r), c.snap(anywhere, r)
		t.LostEvicted, t.LostMoved, t.LostUnattributed = int64(here-r.Cached), int64(anywhere-here), int64(r.Expected-anywhere)
	}
	return t
}

// isRounding reports whether an engine that had so many tokens would report
// this hit. It never has the last one, so a whole block goes if that ends one.
func (a *analyzer) isRounding(cached, had int32) bool {
	short := int(had - cached)
	return short < a.EngineBlock || short == a.EngineBlock && int(had)%a.EngineBlock == 0
}

// snap moves a length into the lost part of a prompt, and onto an end of that
// part if only rounding lies between, so that block rounding is not reported as eviction.
func (c *cacheReplay) snap(length int32, r *Request) int32 {
	switch {
	case c.isRounding(r.Cached, length):
		return r.Cached
	case c.isRounding(length, r.Expected):
		return r.Expected
	}
	return length
}
