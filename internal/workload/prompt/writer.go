package prompt

import (
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/turnload/turnload/internal/workload"
)

// The kinds of source, which keep their keys apart.
const (
	kindSharedPrefix = iota
	kindCommon
	kindShared
	kindOwn
	kindTail
	kindStandIn
	kindTool
)

// spareSpans leaves room for a turn's new blocks, its tail and its reply, so that its history needs no copy.
const spareSpans = 3

func saltKey(salt string) uint64 { return xxhash.Sum64String(salt) }

// Options say how the prompts of a run are made.
type Options struct {
	// Salt fixes every token that the server did not generate.
	Salt string
	// FeedReplies puts a turn's reply into the prompts that continue it.
	FeedReplies bool
	// Chat is how the server counts chat prompts, or nil for token ids.
	Chat *Chat
}

// A Run makes the prompts of one run. Call NewWriter from one goroutine;
// the writers themselves may run concurrently.
type Run struct {
	options      Options
	key          uint64
	sharedPrefix *source
	common       *sharedSources
	// Only the newest pass is held here. Older ones live as long as their sessions.
	pass       *sharedSources
	passNumber int
}

// NewRun returns a Run for the sessions of one trace.
func NewRun(options Options) *Run {
	key := saltKey(options.Salt)
	return &Run{
		options:      options,
		key:          key,
		sharedPrefix: &source{key: derive(key, kindSharedPrefix)},
		common:       &sharedSources{key: derive(key, kindCommon)},
	}
}

// sharedSources holds the sources of blocks that several sessions use.
type sharedSources struct {
	key     uint64
	mu      sync.Mutex
	sources map[*workload.Node]*source
}

func (s *sharedSources) of(node *workload.Node) *source {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sources[node] == nil {
		if s.sources == nil {
			s.sources = make(map[*workload.Node]*source)
		}
		s.sources[node] = &source{key: derive(s.key, node.Number)}
	}
	return s.sources[node]
}

// A Writer makes the prompts of one session, turn after turn.
type Writer struct {
	run     *Run
	pass    *sharedSources
	session *workload.Session
	key     uint64
	// own holds what was sent for the session's own blocks, which is then fixed.
	own map[*workload.Node][]span
	// histories holds, by index, the turns that later ones continue.
	histories map[int]history
	path      []*workload.Node // kept only for its memory
}

// A history is a prompt and the reply that followed it.
type history struct {
	spans        []span
	promptLength int
	fed, missing bool
}

// NewWriter returns the Writer for a session, or subagent, of the arrival with
// the given number. Numbers must not fall from one call to the next. Each pass
// through the trace gets fresh tokens, but for its system prompt.
func (r *Run) NewWriter(arrival int, session *workload.Session) *Writer {
	if number := arrival / len(session.Trace.Sessions); r.pass == nil || number != r.passNumber {
		r.pass, r.passNumber = &sharedSources{key: derive(r.key, kindShared, number)}, number
	}
	return &Writer{run: r, pass: r.pass, session: session, key: derive(r.key, kindOwn, arrival, session.Number)}
}

// Prompt returns the prompt of the turn at an index.
func (w *Writer) Prompt(index int) *Prompt {
	trace, turn := w.session.Trace, &w.session.Turns[index]
	length := trace.Input(turn)
	before := w.takeHistory(index)
	b := builder{history: before.spans, spans: make([]span, 0, len(before.spans)+spareSpans)}
	toolTokens := 0
	if chat := w.run.options.Chat; chat != nil {
		toolTokens = min(length, chat.ToolTokens)
		b.wordsEnd = length - chat.headroom(w.session, index)
	}

	b.follow(w.run.sharedPrefix, max(toolTokens, min(length, trace.SharedPrefix/trace.Shrink)))
	w.path = turn.Prefix.AppendPath(w.path[:0])
	for _, node := range w.path {
		switch end := min(length, trace.Position(node)); {
		case end <= b.length:
		case node.SystemPrompt:
			b.follow(w.run.common.of(node), end)
		case node.Shared:
			b.follow(w.pass.of(node), end)
		default:
			w.appendOwn(&b, node, end)
		}
	}
	b.extend(derive(w.key, kindTail, index), length)

	// The reply is in place if the history held to its end, or to the prompt's.
	reached := b.matched > before.promptLength && b.matched == min(length, endOf(before.spans))
	throughReply := 0
	if turn.Parent != workload.None {
		parent := &w.session.Turns[turn.Parent]
		throughReply = min(length, trace.Input(parent)+trace.Output(parent))
	}
	return &Prompt{
		spans:        b.spans,
		ToolTokens:   toolTokens,
		ThroughReply: throughReply,
		ReplyFed:     before.fed && reached,
		ReplyMissing: before.missing && b.matched >= before.promptLength && length > before.promptLength,
	}
}

func (w *Writer) takeHistory(index int) history {
	turn := &w.session.Turns[index]
	if !turn.Continues {
		return history{}
	}
	before := w.histories[turn.Parent]
	if w.session.Turns[turn.Parent].LastContinuation == index {
		delete(w.histories, turn.Parent)
	}
	// Without feeding, hash ids alone say what a prompt holds, where it has any.
	if !w.run.options.FeedReplies && turn.Prefix != nil {
		return history{}
	}
	return before
}

// appendOwn appends a node that only this session uses, up to a position: what
// was sent for it before, then what the history has, then its own tokens.
func (w *Writer) appendOwn(b *builder, node *workload.Node, end int) {
	sent := w.own[node]
	for _, s := range sent {
		b.follow(s.source, min(s.end, end))
	}
	if b.length == end {
		return
	}
	from := b.length
	b.extend(derive(w.key, kindOwn, node.Number), end)
	first := len(b.spans) - 1
	for first > 0 && b.spans[first-1].end > from {
		first--
	}
	if w.own == nil {
		w.own = make(map[*workload.Node][]span)
	}
	w.own[node] = append(sent, b.spans[first:]...)
}

// Finish takes the outcome of the turn at an index. The reply is nil if the
// turn failed, and empty if it succeeded but cannot be fed back.
func (w *Writer) Finish(index int, p *Prompt, generated *Reply) {
	turn, options := &w.session.Turns[index], w.run.options
	if turn.LastContinuation == workload.None {
		return
	}
	h := history{spans: p.spans, promptLength: p.Len()}
	answer := &source{key: derive(w.key, kindStandIn, index), reply: new(Reply)}
	if options.FeedReplies && generated != nil {
		*answer.reply = *generated
		if len(generated.Message.Reasoning) == 0 { // any reasoning was hidden, and cannot go back
			answer.reply.Tokens = max(min(1, generated.Tokens), generated.Tokens-generated.ReasoningTokens)
		}
		h.fed = len(generated.IDs) > 0 || generated.Message.HasText() || generated.parsed()
		h.missing = !h.fed && options.Chat == nil
	}
	switch {
	case h.fed:
		end := p.Len() + max(len(generated.IDs), answer.reply.Tokens)
		if !generated.parsed() && answer.reply.Tokens == generated.Tokens {
			answer.served.Store(int32(end))
		}
		h.spans = append(h.spans, span{answer, end})
	case options.Chat != nil: // so that the roles still alternate
		answer.reply.standIn = true
		h.spans = append(h.spans, span{answer, p.Len() + w.session.Trace.Output(turn)})
	}
	if w.histories == nil {
		w.histories = make(map[int]history)
	}
	w.histories[index] = h
}
