package traffic

import (
	"slices"
	"time"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/wire"
)

// Settings say how the server's chat template renders a prompt. What they leave empty, usage tells.
type Settings struct {
	SystemFirst  bool   `json:"system_first,omitempty" flag:"system-first" help:"the chat template behind a recording or log puts the system prompt before the tools"`
	OldReasoning string `json:"old_reasoning,omitempty" flag:"old-reasoning" choices:"keep,drop" arg:"keep|drop" help:"whether that template is to keep or drop reasoning before the last user message (default: as usage shows)"`
	InlineSystem string `json:"inline_system,omitempty" flag:"inline-system" choices:"keep,merge" arg:"keep|merge" help:"whether the server is to keep a system message in mid-conversation in place, or merge it into the first (default: as cached tokens show)"`
}

// A template holds the rules of a chat template that decide what prompts share.
type template struct {
	wire.Template
	// mergesSystem moves each system message in mid-conversation to the end of the
	// system prompt. vLLM and SGLang do so if the template takes only a leading one.
	mergesSystem bool
}

// template completes the settings, and notes those that were assumed and matter.
func (l *Log) template(calls []*Call, settings Settings) template {
	some := func(test func(*part) bool) bool {
		return slices.ContainsFunc(calls, func(c *Call) bool { return test(c.hashes.prompt) })
	}
	hasBoth := func(p *part) bool {
		return p.preamble != nil && p.preamble.kind == wire.PartSystem && p.tools != nil
	}
	t := template{mergesSystem: settings.InlineSystem == "merge"}
	t.SystemFirst, t.KeepsReasoning = settings.SystemFirst, settings.OldReasoning == "keep"
	switch {
	case t.SystemFirst || !some(hasBoth):
	// A report judges the server that answered. A trace is played on another.
	case l.builder.Observations != nil && cacheShowsSystemFirst(calls):
		t.SystemFirst = true
		l.builder.Notef("the chat template is taken to put the system prompt before the tools, as the cache missed those after each new system prompt")
	default:
		l.builder.Notef("the chat template is taken to put tools before the system prompt; %s says otherwise", l.builder.Names.SystemFirst)
	}
	if settings.OldReasoning == "" && some(func(p *part) bool { return p.oldReasoning > 0 }) {
		kept, dropped := reasoningEvidence(calls)
		t.KeepsReasoning = kept > dropped
		verb := "drop"
		if t.KeepsReasoning {
			verb = "keep"
		}
		l.builder.Notef("the chat template is taken to %s reasoning before the last user message, as usage shows at %d of %d new user messages; %s settles it",
			verb, max(kept, dropped), kept+dropped, l.builder.Names.OldReasoning)
	}
	if settings.InlineSystem == "" && some(func(p *part) bool { return p.inlineSystem != nil }) {
		t.mergesSystem = cacheShowsMergedSystem(calls)
		behavior := "leave system messages in mid-conversation in place, as the cached tokens show nothing else"
		if t.mergesSystem {
			behavior = "move system messages in mid-conversation to the front, as the cache missed after each"
		}
		l.builder.Notef("the server is taken to %s; %s settles it", behavior, l.builder.Names.InlineSystem)
	}
	return t
}

// cacheExpiry is how long even a hosted cache keeps a prompt.
const cacheExpiry = 5 * time.Minute

// A hitCount counts the prompts that found some part of theirs in the cache, and those that did not.
type hitCount struct{ hits, misses int }

func (n *hitCount) add(hit bool) {
	if hit {
		n.hits++
	} else {
		n.misses++
	}
}

// missesAsARule reports more misses than evictions would explain.
func (n *hitCount) missesAsARule() bool { return n.misses >= max(3, 9*n.hits) }

// cacheShowsSystemFirst reports whether a new system prompt makes a working cache miss the tools that it has just been sent.
func cacheShowsSystemFirst(calls []*Call) bool {
	type sent struct {
		model Name
		end   *part
	}
	var tools hitCount
	latest := map[sent]*Call{}
	for _, c := range calls {
		p := c.hashes.prompt
		if p.tools == nil || p.preamble == nil {
			continue
		}
		last, isNew := latest[sent{c.Model, p.tools}], latest[sent{c.Model, p.preamble}] == nil
		latest[sent{c.Model, p.tools}], latest[sent{c.Model, p.preamble}] = c, c
		if !isNew || last == nil || last.End() > c.Start+endSlack || c.Start-last.End() > cacheExpiry {
			continue
		}
		tokens := func(bytes int) int { return c.Input * bytes / max(1, p.total) }
		same, size := tokens(commonSystemBytes(last.hashes.prompt, p)), tokens(p.tools.total)
		// A hit that lacks even the start of the system prompt fits neither order. Some servers leave a 0 out.
		if cached := max(0, c.Cached); size >= 4*defaultBlockSize && cached+defaultBlockSize >= same/2 {
			tools.add(cached > same+size/2)
		}
	}
	return tools.missesAsARule() && slices.ContainsFunc(calls, func(c *Call) bool { return c.Cached > 0 })
}

// commonSystemBytes returns how far the system prompts of two prompts agree, in whole chunks.
func commonSystemBytes(a, b *part) int {
	chunks := func(prompt *part) (all []recording.Hash) {
		for p := prompt.preamble; p != nil && p.kind == wire.PartSystem; p = p.parent {
			all = slices.Concat(p.chunks, all)
		}
		return all
	}
	first, second, same := chunks(a), chunks(b), 0
	for same < min(len(first), len(second)) && first[same] == second[same] {
		same++
	}
	return same * wire.ChunkSize
}

// cacheShowsMergedSystem reports whether turns with a new system message miss
// the cache from the system prompt on, while other turns hit it.
func cacheShowsMergedSystem(calls []*Call) bool {
	var withSystem, others hitCount
	for _, c := range calls {
		last := c.Previous
		if !c.hashes.continues || c.Cached == wire.Unreported || last.Input <= 0 || c.Start-last.End() > cacheExpiry {
			continue
		}
		before, now := last.hashes.prompt, c.hashes.prompt
		front := 0
		if before.preamble != nil {
			front = int(float64(last.Input) * float64(before.preamble.total) / float64(max(1, before.total)))
		}
		// Tokens are estimated from bytes, which is too rough for a short conversation.
		// A turn with other tools, or with dropped reasoning, misses in any case.
		messages := last.Input - front
		if messages < max(256, front/2) || now.preamble != before.preamble || now.oldReasoning != before.oldReasoning {
			continue
		}
		turns := &others
		if now.inlineSystem != before.inlineSystem {
			turns = &withSystem
		}
		turns.add(c.Cached > front+messages/2)
	}
	return withSystem.missesAsARule() && others.hits > others.misses
}

// reasoningEvidence counts the new user messages at which the prompt grew as if
// earlier reasoning were kept, or hit the cache beyond it, and at which it grew as if that were dropped.
func reasoningEvidence(calls []*Call) (kept, dropped int) {
	for _, c := range calls {
		last := c.Previous
		if last != nil && last.hashes != nil && c.hitsPastReasoning() {
			kept++
			continue
		}
		if !c.hashes.continues || c.Input <= 0 || last.Input <= 0 {
			continue
		}
		before, now := last.hashes.prompt, c.hashes.prompt
		added, reasoning := float64(now.total-before.total), float64(now.oldReasoning-before.oldReasoning)
		// Tokens are estimated from bytes, which is too rough to show a little reasoning.
		if added <= 0 || reasoning < max(100, added/4) {
			continue
		}
		grown := float64(c.Input-last.Input) * float64(before.total) / float64(last.Input)
		if grown > added-reasoning/2 {
			kept++
		} else {
			dropped++
		}
	}
	return kept, dropped
}

// hitsPastReasoning reports whether a prompt's hit goes well beyond the last prompt without the reasoning that it makes old.
func (c *Call) hitsPastReasoning() bool {
	turn, old := c.Previous, c.Previous.hashes.prompt.oldReasoning
	if turn.hashes.prompt.reasoning == old || c.hashes.prompt.oldReasoning < turn.hashes.prompt.reasoning {
		return false
	}
	for turn.hashes.continues && turn.hashes.prompt.reasoning > old {
		turn = turn.Previous
	}
	return turn.Input > 0 && c.Cached > turn.Input+2*defaultBlockSize
}
