package traffic

import (
	"fmt"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

// A stretch is a run of chunks in the tree of prompts as the chat template
// renders them. It stands for the whole prompt up to its end.
type stretch struct {
	parent *stretch
	chunks []recording.Hash
	bytes  int
	// The first request that holds the stretch fixes end, its offset in tokens,
	// and prefix, that request's blocks. Until then end is unseen.
	end    int
	prefix *workload.Node
}

const unseen = -1

// A rendering remembers where a part ends in the tree of one model.
type rendering struct {
	root *stretch
	// asLast is for a prompt in which no user message follows the part, and asOld for one in which one does.
	asLast, asOld *stretch
}

type edge struct {
	parent *stretch
	chunk  recording.Hash
}

// A renderer builds the tree of stretches. Unlike wire.Template.Chain it
// works only on the parts that are new, so a turn costs nothing for its context.
type renderer struct {
	template
	// roots has one for each model.
	roots    map[Name]*stretch
	children map[edge]*stretch
	// fronts holds where the tools and the system prompt end, for a root and the last system message that is merged.
	fronts map[front]*stretch
}

type front struct {
	root   *stretch
	merged *part
}

// startOf returns the root from which a call's prompt is rendered.
func (r *renderer) startOf(c *Call) *stretch {
	if r.roots[c.Model] == nil {
		r.roots[c.Model] = new(stretch)
	}
	key := front{r.roots[c.Model], c.hashes.prompt.inlineSystem}
	if !r.mergesSystem || key.merged == nil {
		return key.root
	}
	if r.fronts[key] == nil {
		r.fronts[key] = r.insertPreamble(key.root, key.merged)
	}
	return r.fronts[key]
}

// render returns the stretch at which p ends. old says that a user message follows p, so its reasoning may be dropped.
// The root is a model's, or a front that holds the tools and all system messages.
func (r *renderer) render(root *stretch, p *part, old bool) *stretch {
	afterFront := root.parent != nil
	if p == nil || afterFront && p.inPreamble() {
		return root
	}
	if p.rendering.root != root {
		p.rendering = rendering{root: root}
	}
	old = (old || p.kind == wire.PartUser) && !r.KeepsReasoning && p.reasoning > 0
	known := &p.rendering.asLast
	if old {
		known = &p.rendering.asOld
	}
	switch {
	case *known != nil:
	case p.inPreamble() && r.SystemFirst:
		*known = r.insertPreamble(root, p)
	case p.kind == wire.PartReasoning && old, p.kind == wire.PartSystem && afterFront:
		*known = r.render(root, p.parent, old)
	default:
		*known = r.insert(r.render(root, p.parent, old), p)
	}
	return *known
}

// insertPreamble inserts the tools and the system messages from the prompt's start to p.
func (r *renderer) insertPreamble(root *stretch, p *part) *stretch {
	first, second := wire.PartTool, wire.PartSystem
	if r.SystemFirst {
		first, second = second, first
	}
	return r.insertKind(r.insertKind(root, p, first), p, second)
}

// insertKind inserts the parts of one kind from the prompt's start to p.
func (r *renderer) insertKind(at *stretch, p *part, kind wire.PartKind) *stretch {
	if p == nil {
		return at
	}
	at = r.insertKind(at, p.parent, kind)
	if p.kind == kind {
		return r.insert(at, p)
	}
	return at
}

// insert returns the stretch for at followed by a part's chunks.
func (r *renderer) insert(at *stretch, p *part) *stretch {
	for chunks, bytes := p.chunks, p.bytes; len(chunks) > 0; {
		way := edge{at, chunks[0]}
		next := r.children[way]
		if next == nil {
			r.children[way] = &stretch{parent: at, chunks: chunks, bytes: max(0, bytes), end: unseen}
			return r.children[way]
		}
		same := 1
		for same < min(len(chunks), len(next.chunks)) && chunks[same] == next.chunks[same] {
			same++
		}
		if same < len(next.chunks) {
			next = r.split(next, same)
		}
		at, chunks, bytes = next, chunks[same:], bytes-next.bytes
	}
	return at
}

// split makes the first chunks of a stretch its parent, and returns that.
func (r *renderer) split(s *stretch, chunks int) *stretch {
	upper := &stretch{parent: s.parent, chunks: s.chunks[:chunks], bytes: min(chunks*wire.ChunkSize, s.bytes), end: unseen, prefix: s.prefix}
	if s.end != unseen {
		upper.end = s.parent.end + (s.end-s.parent.end)*upper.bytes/max(1, s.bytes)
	}
	s.parent, s.chunks, s.bytes = upper, s.chunks[chunks:], s.bytes-upper.bytes
	r.children[edge{upper.parent, upper.chunks[0]}] = upper
	r.children[edge{upper, s.chunks[0]}] = s
	return upper
}

// prefixesFromChunks gives hash ids to calls in time order. A prompt shares the
// blocks that end within chunks which were seen before, and its new chunks
// share, by their bytes, the tokens that its length leaves.
func (l *Log) prefixesFromChunks(calls []*Call, settings Settings) *renderer {
	b, size := l.builder, l.builder.Trace.BlockSize
	r := &renderer{l.template(calls, settings), map[Name]*stretch{}, map[edge]*stretch{}, map[front]*stretch{}}
	density := tokensPerByte(calls)
	estimated := 0
	var fresh []*stretch
	for _, c := range calls {
		fresh = fresh[:0]
		known, bytes := r.render(r.startOf(c), c.hashes.prompt, false), 0
		for ; known.end == unseen; known = known.parent {
			fresh, bytes = append(fresh, known), bytes+known.bytes
		}
		if c.Input == wire.Unreported {
			c.Input = min(known.end+int(math.Ceil(float64(bytes)*density)), workload.MaxTokens)
			estimated++
		}
		c.Prefix = b.Extend(b.Tree.Truncate(known.prefix, min(known.end, c.Input)/size), c.Input/size, 0)

		tokens, covered := float64(max(0, c.Input-known.end)), 0
		for _, s := range slices.Backward(fresh) {
			covered += s.bytes
			s.end, s.prefix = known.end+int(tokens*float64(covered)/float64(max(1, bytes))), c.Prefix
		}
	}
	b.NoteCount(estimated, fmt.Sprintf("prompt lengths estimated at %.1f bytes a token, for lack of a count", 1/density))
	l.noteBillingLines(calls, func(c *Call) int {
		if r.SystemFirst {
			return 0
		}
		return r.render(r.roots[c.Model], c.hashes.prompt.tools, false).end
	})
	return r
}

func tokensPerByte(calls []*Call) float64 {
	var tokens, bytes float64
	for _, c := range calls {
		if c.Input > 0 {
			tokens, bytes = tokens+float64(c.Input), bytes+float64(c.hashes.prompt.total)
		}
	}
	if bytes == 0 {
		return 1.0 / bytesPerToken
	}
	return tokens / bytes
}
