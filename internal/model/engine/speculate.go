package engine

import "math"

// Speculation describes speculative decoding.
type Speculation struct {
	Drafts   int     `json:"num_speculative_tokens,omitempty" flag:"num-speculative-tokens" range:"0..64" hidden:"run" help:"draft tokens that a step checks for each decode; it needs --accepted-tokens"`
	Accepted float64 `json:"accepted_tokens,omitempty" flag:"accepted-tokens" range:"1..65" hidden:"run" help:"tokens that such a step yields on average, which vLLM logs as the mean acceptance length"`
}

// Fractions of a token are counted in units of 2⁻³², so that joined steps add up exactly as single ones do.
const (
	fractionBits = 32
	// goldenFraction spreads its multiples evenly, however few of them are taken.
	goldenFraction = 0x9e3779b9
)

// pace returns the tokens of a step that checks all drafts, in fractions.
func (s *Speculation) pace() int64 {
	return int64(math.Round(min(max(s.Accepted, 1), float64(1+s.Drafts)) * (1 << fractionBits)))
}

// DraftTotals count the decodes that checked drafts, their drafts, and those that were accepted.
// As in vLLM, a draft beyond the reply's end counts too.
type DraftTotals struct{ Checks, Drafts, AcceptedDrafts int64 }

// A drafter is an engine's state in speculative decoding.
type drafter struct {
	pace      int64
	mostSlots int // for one request, which must fit the pool
	// firstCredit is that of the last reply to start. Were it the same for all, short replies would all be rounded the same way.
	firstCredit uint32
}

// drafting is a request's state in speculative decoding.
type drafting struct {
	credit     uint32 // the fraction of a token that its steps have earned and not yielded
	rejected   int    // drafts of its last step
	midPrefill bool   // that step gave no token
	// overruns is set if drafts ended the reply. Under async scheduling, vLLM has by then given it a place in the next step.
	overruns bool
}

// drafted reports whether the request's last step gave a token, and so drafts for this one. A decode
// that follows a transfer or a preemption has none. vLLM pads it with drafts that are all rejected.
func (w *Work) drafted() bool { return !w.Prefill && !w.New && !w.Resumed && !w.Request.midPrefill }

// yield returns the tokens that r gets from so many more steps that check all drafts.
func (e *Engine) yield(r *Request, steps int) int {
	return int((int64(r.credit) + int64(steps)*e.drafter.pace) >> fractionBits)
}

// stepsLeft returns how many such steps end r's reply.
func (e *Engine) stepsLeft(r *Request) int {
	left := r.MaxTokens - r.Generated
	if e.config.Drafts == 0 {
		return left
	}
	return int((int64(left)<<fractionBits-int64(r.credit)-1)/e.drafter.pace) + 1
}

// accept returns the tokens that so many decodes like w yield, which may reach beyond the reply's end.
func (e *Engine) accept(w *Work, steps int) int {
	r, drafts := w.Request, w.Tokens-1
	r.rejected = drafts
	if drafts == 0 || !w.drafted() {
		return steps
	}
	before := e.yield(r, steps-1)
	last := min(e.yield(r, steps)-before, w.Tokens) // the budget may have cut the drafts
	r.credit += uint32(int64(steps) * e.drafter.pace)
	r.rejected = w.Tokens - last
	e.totals.Checks += int64(steps)
	e.totals.Drafts += int64(steps * drafts)
	e.totals.AcceptedDrafts += int64(before + last - steps)
	return before + last
}

// startDrafting follows the prefill of r.
func (e *Engine) startDrafting(r *Request) {
	e.drafter.firstCredit += goldenFraction
	r.drafting = drafting{credit: e.drafter.firstCredit}
}

// slots returns for how many tokens w's request needs blocks. Beyond those of the step, the
// draft model writes the KV of the next drafts, which vLLM calls the lookahead.
func (e *Engine) slots(w *Work) int {
	r := w.Request
	if e.config.Drafts == 0 {
		return r.computed + w.Tokens
	}
	slots := r.computed + w.Tokens + e.config.Drafts
	if w.drafted() && e.config.Async {
		slots += r.rejected // the step was decided before they were
	}
	slots = min(slots, e.drafter.mostSlots)
	// A request is admitted with room for the tokens that it has. Until it decodes, it takes more only if that cannot hinder it.
	switch end := r.computed + w.Tokens; {
	case w.drafted():
	case e.lacks(r, slots) > e.pool.free():
		return min(end, r.length())
	case end < r.length():
		return min(slots, r.length())
	}
	return slots
}

// slotsAfter is slots for the decode that follows so many joined steps, at least one.
func (e *Engine) slotsAfter(r *Request, steps int) int {
	drafts := e.config.Drafts
	if drafts == 0 {
		return r.computed + steps + 1
	}
	grown := e.yield(r, steps)
	if e.config.Async {
		grown = e.yield(r, steps-1) + 1 + drafts
	}
	return min(r.computed+grown+1+2*drafts, e.drafter.mostSlots)
}
