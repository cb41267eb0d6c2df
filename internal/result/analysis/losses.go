package analysis

import (
	"cmp"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/stats"
)

// A history is where a session's context has been computed.
type history struct {
	started  bool
	finished float64
	// reply is where the previous turn's reply lies in the context.
	replyFrom, replyTo int32
	// copies holds, for each worker, how much of the present context it computed.
	copies []contextCopy
	// worker is the one that computed the latest.
	worker int32
}

// endsInReply reports whether r's expected hit ends in the previous turn's reply.
func (h *history) endsInReply(r *Request) bool {
	return h.replyFrom < r.Expected && r.Expected <= h.replyTo+DefaultEngineBlock
}

type contextCopy struct {
	cacheUse
	length int32
	// added is the tokens that its use put into the cache.
	added int32
}

// A cacheReplay goes through the run to learn what each worker had computed
// at each dispatch, and what it still had if its cache holds so many tokens.
type cacheReplay struct {
	*analyzer
	capacity float64

	histories []history
	shared    map[heldPrefix]cacheUse
	lruOrder  *lruOrder
	served    map[int32]bool
	// hiddenRanks is by worker.
	hiddenRanks []bool
	checkpoints checkpoints
	emptied     *emptiedCaches

	reuse    *Reuse
	revisits []revisit
}

func (a *analyzer) attributeReuse() {
	if !slices.ContainsFunc(a.Requests, func(r *Request) bool { return r.Steady && a.HitKnown(r) }) {
		return
	}
	// The first replay learns from the run how long its caches keep a context.
	c := a.replayCaches(math.Inf(1))
	capacity := fitCapacity(c.revisits, a.statedCapacity())
	if (c.reuse.LostMoved > c.reuse.LostReplies || a.Events != nil) && !math.IsInf(capacity, 1) {
		c = a.replayCaches(capacity)
	}
	a.Reuse, a.NoCacheShown = c.reuse, c.showsNoCache()
	c.emptied.chargeEvents()
	if a.NoCacheShown {
		a.Reuse.LostUnattributed += a.Reuse.LostEvicted
		a.Reuse.LostEvicted = 0
	}
}

// showsNoCache reports that no request had a hit though many could have, and
// that a pool known to be too small does not explain it.
func (c *cacheReplay) showsNoCache() bool {
	if slices.ContainsFunc(c.Requests, func(r *Request) bool { return r.Cached > 0 }) {
		return false
	}
	const many = 20
	capacity := c.statedCapacity()
	misses := stats.Count(c.Requests, func(r *Request) bool { return c.HitKnown(r) && r.Expected > DefaultEngineBlock })
	pushedOut := stats.Count(c.revisits, func(v revisit) bool { return float64(v.length+v.newer) > capacity })
	return misses >= many && 2*pushedOut <= len(c.revisits)
}

func (a *analyzer) replayCaches(capacity float64) *cacheReplay {
	c := &cacheReplay{
		analyzer: a, capacity: capacity, reuse: &Reuse{ByIdleTime: newIdleBands()}, checkpoints: a.findCheckpoints(),
		histories: make([]history, len(a.Sessions)), shared: make(map[heldPrefix]cacheUse), served: make(map[int32]bool),
	}
	for worker := range a.WorkerIDs {
		c.hiddenRanks = append(c.hiddenRanks, a.hasHiddenRanks(int32(worker)))
	}
	all := slices.Concat(a.primed, a.Requests)
	var uses []cacheUse
	uses, c.lruOrder = orderUses(all, len(a.WorkerIDs))
	c.emptied = a.newEmptiedCaches(all, uses)
	var prefilled []int // indexes of all, in the order of their first tokens
	for i, r := range all {
		if !math.IsNaN(r.TTFT) {
			prefilled = append(prefilled, i)
		}
	}
	slices.SortFunc(prefilled, func(i, j int) int { return cmp.Compare(all[i].FirstToken(), all[j].FirstToken()) })

	for i, r := range all {
		for ; len(prefilled) > 0 && all[prefilled[0]].FirstToken() < r.Dispatch; prefilled = prefilled[1:] {
			c.enterShared(all[prefilled[0]], uses[prefilled[0]])
		}
		c.emptied.advance(r.Dispatch, c.lruOrder, capacity)
		h := &c.histories[r.Session]
		// No copy can hold more of this prompt than was expected.
		for j := range h.copies {
			h.copies[j].length = min(h.copies[j].length, r.Expected)
		}
		if a.HitKnown(r) {
			c.countRequest(r, h)
		}
		c.remember(r, h, uses[i])
	}
	return c
}

func (c *cacheReplay) pass(r *Request) int32 {
	return int32(c.Sessions[r.Session].Arrival / max(1, c.Trace.Sessions))
}

// enterShared notes a prompt that other sessions can now hit.
func (c *cacheReplay) enterShared(r *Request, u cacheUse) {
	c.served[r.Worker] = true
	// With one worker or none known, there is nothing to trace but checkpoints.
	if (len(c.WorkerIDs) > 1 || c.checkpoints.needed) && r.Worker != None {
		c.prefixes.hold(c.shared, r.sharedNode, c.pass(r), u)
	}
}

func (c *cacheReplay) remember(r *Request, h *history, u cacheUse) {
	h.started, h.finished = true, r.Finish
	if !r.OK && math.IsNaN(r.TTFT) {
		return
	}
	h.replyFrom, h.replyTo = r.Input, r.Input+r.Output
	if r.Worker == None {
		return
	}
	h.worker = r.Worker
	fresh := contextCopy{cacheUse: u, length: r.Input}
	// In a disaggregated cluster the reply exists only on the decode worker.
	if r.OK && !c.Disaggregated {
		fresh.length += r.Output
	}
	fresh.added = fresh.length - min(r.Cached, r.shared)
	c.lruOrder.add(u, fresh.added)

	i := slices.IndexFunc(h.copies, func(old contextCopy) bool { return old.worker == r.Worker })
	if i < 0 {
		h.copies = append(h.copies, fresh)
		return
	}
	// What the prompt no longer has, as after a compaction, stays until it is evicted.
	old := h.copies[i]
	c.lruOrder.add(old.cacheUse, -min(old.added, max(0, old.length-min(r.Cached, r.shared))))
	h.copies[i] = fresh
}

// computed is how much of a prompt has been computed by its worker and by any,
// and how much some other worker is likely to have still.
type computed struct{ here, anywhere, stillElsewhere int32 }

func (c *cacheReplay) computedOf(r *Request, h *history) computed {
	var had computed
	// The head of a context is what others share and keep fresh.
	head := min(r.Cached, r.shared)
	add := func(length int32, last cacheUse) {
		had.anywhere = max(had.anywhere, length)
		switch {
		case c.emptied.since(last) != nil:
		case last.worker == r.Worker:
			had.here = max(had.here, length)
		case length > head:
			kept := surviving(float64(length-head), c.lruOrder.newer(last), c.capacity)
			had.stillElsewhere = max(had.stillElsewhere, head+int32(kept))
		}
	}
	for _, context := range h.copies {
		add(context.length, context.cacheUse)
	}
	for _, worker := range []int32{r.Worker, None} {
		length, last := c.prefixes.longest(c.shared, r.sharedNode, c.pass(r), worker)
		add(min(length, r.shared), last)
	}
	return had
}

func (c *cacheReplay) countRequest(r *Request, h *history) {
	head := min(r.Cached, r.shared)
	for _, context := range h.copies {
		if context.worker == r.Worker && !c.hiddenRanks[r.Worker] && !c.isRounding(head, context.length) && c.emptied.since(context.cacheUse) == nil {
			found := min(r.Cached, context.length)
			if c.isRounding(found, context.length) {
				found = context.length
			}
			c.revisits = append(c.revisits, revisit{float32(context.length - head), float32(c.lruOrder.newer(context.cacheUse)), float32(found - head)})
		}
	}
	reachable := c.reachable(r, h)
	if !r.Steady {
		if c.Events != nil {
			c.classify(r, h, reachable, &Reuse{}) // an event's cost is of all windows
		}
		return
	}
	c.reuse.CachedShared += int64(head)
	c.reuse.CachedOwn += int64(r.Cached - head)
	if r.IsRetry {
		c.reuse.OwnInRetries += int64(r.Cached - head)
	}
	c.reuse.New += int64(r.Input - max(r.Expected, r.Cached))
	lostBefore := c.reuse.Lost()
	c.classify(r, h, reachable, c.reuse)
	if h.started {
		c.reuse.ByIdleTime.add(r.Dispatch-h.finished, r.Expected, c.reuse.Lost()-lostBefore)
	}
}

// classify adds what a prompt lost to the classes of a reuse. No hit could have been longer than reachable.
func (c *cacheReplay) classify(r *Request, h *history, reachable int32, reuse *Reuse) {
	if c.isRounding(r.Cached, r.Expected) {
		reuse.LostRounding += int64(max(0, r.Expected-r.Cached))
		return
	}
	// end is that of what a prefill worker can have had.
	end := r.Expected
	if c.Disaggregated && h.endsInReply(r) {
		end = c.snapToLoss(h.replyFrom, r.Cached, r.Expected)
	}
	reuse.LostMoved += int64(r.Expected - end)
	reuse.LostReplies += int64(r.Expected - end)
	if reachable < end {
		reuse.LostNoCheckpoint += int64(end - reachable)
		end = reachable
	}
	if length, by := c.lostWithWorker(r, h); by != nil {
		// The rest is classified as if the worker had stayed.
		spared := *r
		spared.Cached = c.snapToLoss(length, r.Cached, end)
		by.lostTokens += int64(spared.Cached - r.Cached)
		reuse.LostWithWorker += int64(spared.Cached - r.Cached)
		r = &spared
	}

	lost := int64(end - r.Cached)
	switch {
	case r.Worker == None:
		reuse.LostUnattributed += lost
	case len(c.WorkerIDs) == 1 && !c.served[None] && !c.hiddenRanks[r.Worker]:
		reuse.LostEvicted += lost
	default:
		had := c.computedOf(r, h)
		if len(c.WorkerIDs) == 1 && c.hiddenRanks[r.Worker] {
			had = computed{}
		}
		// A worker that has yet to prefill anything has evicted nothing.
		if !c.served[r.Worker] && had.anywhere == 0 && len(c.WorkerIDs) > 1 {
			had = computed{0, end, end}
		}
		here := c.snapToLoss(had.here, r.Cached, end)
		kept := c.snapToLoss(max(here, had.stillElsewhere), r.Cached, end)
		anywhere := c.snapToLoss(max(kept, had.anywhere), r.Cached, end)
		reuse.LostMoved += int64(kept - here)
		reuse.LostEvicted += int64(anywhere - kept)
		reuse.LostUnattributed += int64(end - anywhere)
		if c.hiddenRanks[r.Worker] {
			reuse.LostUnattributed += int64(here - r.Cached) // another rank may have had them
		} else {
			reuse.LostEvicted += int64(here - r.Cached)
		}
	}
}

// snapToLoss moves a length into the lost part of a prompt, and onto an end of that
// part if only rounding lies between, so that block rounding is not reported as eviction.
func (c *cacheReplay) snapToLoss(length, cached, end int32) int32 {
	switch {
	case c.isRounding(cached, length):
		return cached
	case c.isRounding(length, end):
		return end
	}
	return length
}
