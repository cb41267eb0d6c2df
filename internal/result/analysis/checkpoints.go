package analysis

import (
	"slices"

	"github.com/turnload/turnload/internal/model/engine"
)

// checkpoints describes an engine whose hits end only where it has saved a
// recurrent state or a sliding window: where a prompt ended or branched.
type checkpoints struct {
	needed bool
	// afterReplies reports an engine that also saves one where a reply ends.
	afterReplies bool
	poolTokens   float64
	branched     map[branch]bool
}

// A branch is where a prompt left what its worker had cached.
type branch struct {
	worker, length int32
	// The prefix is a session's own, or else a shared one in one pass over the trace.
	session, sharedNode, pass int32
}

func (a *analyzer) findCheckpoints() checkpoints {
	found := checkpoints{poolTokens: a.statedCapacity(), branched: make(map[branch]bool)}
	if config := a.simulatedEngine(); config != nil {
		found.needed, found.afterReplies = config.NeedsCheckpoints(), config.Kind == engine.SGLang
	} else {
		found.needed = a.hitsStopAtReplies()
	}
	return found
}

// hitsStopAtReplies reports whether many hits cover the previous prompt, and hardly any its reply.
// Eviction would not always stop just there.
func (a *analyzer) hitsStopAtReplies() bool {
	if a.Disaggregated {
		return false // a prefill worker has no replies
	}
	previous := make([]history, len(a.Sessions))
	stopped, reached := 0, 0
	for _, r := range a.Requests {
		h := &previous[r.Session]
		switch {
		case !a.HitKnown(r) || r.Cached == 0 || !h.endsInReply(r):
		case r.Cached > h.replyFrom:
			reached++
		case a.isRounding(r.Cached, h.replyFrom) && !a.isRounding(r.Cached, r.Expected):
			stopped++
		}
		h.replyFrom, h.replyTo = r.Input, r.Input+r.Output
	}
	return stopped >= 20 && 50*reached < stopped
}

// reachable returns how much of r's expected hit there was a checkpoint for, and notes the one that r makes.
func (c *cacheReplay) reachable(r *Request, h *history) int32 {
	switch {
	case !c.checkpoints.needed || c.isRounding(r.Cached, r.Expected):
		return r.Expected
	case h.started && h.endsInReply(r) && c.checkpoints.afterReplies:
		return r.Expected
	case h.started && h.endsInReply(r):
		return c.snapToLoss(h.replyFrom, r.Cached, r.Expected)
	case r.Worker == None:
		return r.Expected
	}
	at := branch{worker: r.Worker, length: r.Expected, session: None, sharedNode: r.sharedNode, pass: c.pass(r)}
	length, last := c.prefixes.longest(c.shared, r.sharedNode, at.pass, r.Worker)
	if r.Expected > r.shared {
		i := slices.IndexFunc(h.copies, func(old contextCopy) bool { return old.worker == r.Worker })
		if i < 0 {
			return r.Expected
		}
		at.session, length, last = r.Session, h.copies[i].length, h.copies[i].cacheUse
	}
	// Only the first to branch from blocks that are still cached lacks a checkpoint. A later one has lost it.
	if c.checkpoints.branched[at] || !c.isRounding(length, r.Expected) || length == 0 || float64(length)+c.lruOrder.newer(last) > c.checkpoints.poolTokens {
		return r.Expected
	}
	c.checkpoints.branched[at] = true
	return r.Cached
}
