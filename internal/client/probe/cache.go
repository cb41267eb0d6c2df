package probe

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/wire"
)

// These are lengths in tokens, none of which ends near a block's edge. longFirstTurn is for a server
// whose blocks hold thousands of tokens, and newTokens is what the next turn adds.
const (
	firstTurn, longFirstTurn = 1210, 4826
	replyTokens, newTokens   = 8, 56
)

// minContext holds a first turn of a few blocks, and its follow-up.
const minContext = 128

// maxBlindTries is how many follow-ups may miss if no answer names its worker.
const maxBlindTries = 8

// turns are a new prompt and the turn that continues it.
type turns struct {
	first, next exchange
	// hit is how many tokens of next were cached, or wire.Unreported, and source who says so.
	hit    int
	source string
	tries  int
}

// countsTransfers reports whether a new prompt came back as cached, as from a
// decode worker that counts transferred KV.
func (t turns) countsTransfers() bool { return 2*t.first.Usage.Cached > t.first.length }

// reused asks less than half of the long turn, since speculative decoding may drop one of its few blocks.
func (t turns) reused() bool { return 2*t.hit >= t.first.length || t.hit >= firstTurn }

func (p *prober) playFollowUp(ctx context.Context) turns {
	longest := p.contextLimit() - 2*replyTokens - newTokens - 1
	t := p.playTurns(ctx, min(firstTurn, longest))
	if t.next.answered() && !t.reused() && longest > firstTurn {
		// A server that names no context limit may refuse this one.
		if long := p.playTurns(ctx, min(longFirstTurn, longest)); long.first.answered() && long.next.answered() {
			return long
		}
	}
	return t
}

// playTurns sends follow-ups until one hits the cache, since a router or llama.cpp
// may first give them to its other workers or slots.
func (p *prober) playTurns(ctx context.Context, length int) (t turns) {
	t.first = p.send(ctx, p.freshPrompt(length), replyTokens)
	visited := map[string]bool{t.first.Worker: true}
	for t.tries < maxRepeats {
		t.tries++
		before := p.readCounters(ctx)
		t.next = p.send(ctx, p.followUp(t.first, newTokens), replyTokens)
		t.hit, t.source = t.next.Usage.Cached, "usage"
		if t.countsTransfers() || t.hit == wire.Unreported {
			t.hit, t.source = prefillHits(before, p.readCounters(ctx), t.next), "the workers' counters"
		}
		unknowable := t.countsTransfers() && t.hit == wire.Unreported
		if t.reused() || unknowable || !t.next.answered() || (t.tries >= maxBlindTries && visited[t.next.Worker]) {
			break
		}
		visited[t.next.Worker] = true
	}
	return t
}

func (p *prober) checkReportsCached(t turns) Finding {
	switch {
	case t.countsTransfers():
		return Pass.because("Usage has cached_tokens, but gave %d for a new prompt of %d, as a decode worker does for transferred "+
			"tokens. Hits must come from the proxy's breakdown or from --scrape prefill=URL.", t.first.Usage.Cached, t.first.length)
	case slices.ContainsFunc(p.history, func(e exchange) bool { return e.Usage.Cached != wire.Unreported }):
		return Pass.because("Usage has cached_tokens.")
	case !t.first.answered() || !t.next.answered():
		return Unknown.because("No turn that should have been cached was answered.")
	}
	return Fail.because("No answer had cached_tokens, not even to a repeated prompt, so a run can give no hit ratio without --scrape. %s "+
		"Some servers also leave it out when prefix caching is off.", p.server.CacheReportAdvice())
}

func checkPrefixReuse(t turns, repeats []repeat) Finding {
	switch {
	case !t.first.answered():
		return Unknown.because("A prompt of %d tokens failed; if it is too long, give --max-context: %s", t.first.length, t.first.Message)
	case !t.next.answered():
		return Fail.because("The turn after a prompt of %d tokens failed: %s", t.first.length, t.next.Message)
	case t.hit == wire.Unreported && t.countsTransfers():
		return Unknown.because("Usage counts even new prompts as cached. Give --scrape prefill=URL for each prefill worker, while they are idle.")
	case t.hit == wire.Unreported:
		return Unknown.because("The server did not say how much of a follow-up turn was cached.")
	case !t.reused():
		return Fail.because("The last of %d follow-up turns found %d tokens cached after a turn of %d, by %s. Turn on prefix caching, "+
			"and have any router keep a session on one worker (see --session-header).", t.tries, t.hit, t.first.length, t.source)
	}
	found := fmt.Sprintf("A follow-up turn found %d tokens cached after a turn of %d and a reply of %d, by %s.", t.hit, t.first.length, replyTokens, t.source)
	if block := blockSize(t, repeats); block > 0 {
		found += fmt.Sprintf(" Hits show a block size of %d.", block)
	}
	if t.tries > 1 {
		found += fmt.Sprintf(" But only try %d hit: the session is moved among workers or slots, and a run will lose hits to that.", t.tries)
	}
	return Pass.because("%s", found)
}

// blockSize returns the greatest common divisor of the hits, or 0 if no repeat showed one.
func blockSize(t turns, repeats []repeat) (size int) {
	if t.countsTransfers() {
		return 0
	}
	for _, r := range repeats {
		size = stats.GCD(size, max(0, r.warm.Usage.Cached))
	}
	if size == 0 {
		return 0
	}
	return stats.GCD(size, max(0, t.hit))
}

// A repeat is one new prompt, sent twice.
type repeat struct{ cold, warm exchange }

func (r repeat) hit() bool { return 2*r.warm.Usage.Cached > r.cold.length }

// playRepeats tries lengths around the edges of the usual block sizes, and of
// any other that the hits show. 17 is one hash unit of vLLM's into the next block.
func (p *prober) playRepeats(ctx context.Context, t turns) (repeats []repeat) {
	around := func(edge int) {
		for _, length := range []int{edge - 1, edge, edge + 1, edge + 17} {
			if length+2 < p.contextLimit() {
				text := p.freshPrompt(length)
				repeats = append(repeats, repeat{p.send(ctx, text, 2), p.send(ctx, text, 2)})
			}
		}
	}
	const largest = 1024
	for _, edge := range []int{64, 256, largest} {
		around(edge)
	}
	// By now a prompt that missed may have reached a shared cache or a store.
	for i, r := range repeats {
		if r.warm.answered() && !r.hit() {
			repeats[i].warm = p.send(ctx, r.cold.input, 2)
		}
	}
	block := blockSize(t, repeats)
	if block == 0 && t.reused() && !t.countsTransfers() {
		block = t.hit // some multiple of a block that no repeat has filled
	}
	if block > 0 && largest%block != 0 {
		around(2 * block)
	}
	return repeats
}

func checkBoundaries(repeats []repeat) Finding {
	var tried []int
	var failed []string
	var message string
	for _, r := range repeats {
		if !r.cold.answered() {
			continue
		}
		tried = append(tried, r.cold.length)
		if !r.warm.answered() {
			failed, message = append(failed, fmt.Sprint(r.warm.length)), r.warm.Message
		}
	}
	switch {
	case len(failed) > 0:
		return Fail.because("Prompts of %s tokens succeeded when new and failed when cached. A cache hit may end inside a block "+
			"(unaligned-hit, vLLM PR 50359): update the server. It said: %s", strings.Join(failed, ", "), message)
	case len(tried) < len(repeats):
		cold := repeats[slices.IndexFunc(repeats, func(r repeat) bool { return !r.cold.answered() })].cold
		return Unknown.because("A new prompt of %d tokens failed; if it is too long, give --max-context: %s", cold.length, cold.Message)
	}
	return Pass.because("%d prompts of %d to %d tokens, around block edges, succeeded both new and repeated.", len(tried), slices.Min(tried), slices.Max(tried))
}
