package formats

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/wire"
)

// ancestors yields the spans around one, from the nearest on.
func (d *otel) ancestors(s *span) iter.Seq[*span] {
	const maxDepth = 1000 // ids may lead in a circle
	return func(yield func(*span) bool) {
		outer := d.spans[s.parent]
		for depth := 0; outer != nil && outer != s && depth < maxDepth && yield(outer); depth++ {
			outer = d.spans[outer.parent]
		}
	}
}

// absorb makes s stand for another span of its request too.
func (s *span) absorb(other *span) {
	s.call.Merge(other.call)
	s.loggers, s.responseID = append(s.loggers, other.loggers...), cmp.Or(s.responseID, other.responseID)
}

// mergeRepeats merges the spans that were exported twice, and returns how many go.
// A span with a known id, but another start or other counts, is another request.
func (d *otel) mergeRepeats() int {
	type identity struct {
		id            traffic.Name
		start         time.Duration
		input, output int
	}
	seen, before := map[identity]*span{}, len(d.calls)
	d.calls = slices.DeleteFunc(d.calls, func(s *span) bool {
		key := identity{s.id, s.call.Start, s.call.Input, s.call.Output}
		if first := seen[key]; first != nil {
			first.call.Merge(s.call)
			return true
		}
		seen[key], d.spans[s.id] = s, s
		return false
	})
	return before - len(d.calls)
}

// inherit gives each call the conversation, the model and the person that the spans around it name.
func (d *otel) inherit() {
	for _, s := range d.calls {
		named := s
		for outer := range d.ancestors(s) {
			outer.aroundCall = true
			// A gateway knows a subagent only by its parent's session.
			if named.conversation == 0 || named.parentConversation == 0 && outer.parentConversation != 0 && outer.call != nil {
				named = outer
			}
			s.call.Model, s.call.Person = cmp.Or(s.call.Model, outer.model), cmp.Or(s.call.Person, outer.person)
		}
		if c := s.call; named.conversation != 0 {
			c.Session, c.ParentSession, c.LooseSession = named.conversation, named.parentConversation, false
		}
	}
}

// mergeNested keeps the innermost of the spans that wrap each other, since it is
// nearest to the server, and adds to it what the others know of its request.
func (d *otel) mergeNested() (merged, sums int) {
	within := map[*span][]*span{}
	var outermost []*span
	for _, s := range d.calls {
		if outer := d.wrapper(s); outer != nil {
			within[outer] = append(within[outer], s)
		} else {
			outermost = append(outermost, s)
		}
	}
	// requests returns the spans that stand for the requests in and below a span.
	var requests func(outer *span) []*span
	requests = func(outer *span) (inner []*span) {
		for _, s := range within[outer] {
			inner = append(inner, requests(s)...)
		}
		var own []*span
		input := 0
		for _, s := range inner {
			if input += s.call.Input; !outer.sums && s.call.Input == outer.call.Input && s.call.Input != wire.Unreported {
				own = append(own, s)
			}
		}
		switch {
		case len(inner) == 0:
			return []*span{outer}
		case len(own) > 0: // more than one if it was retried, or had its prefill on another worker
		case !outer.sums && outer.call.Input > input && !slices.ContainsFunc(inner, outer.mayDescribe):
			return append(inner, outer) // it has made requests of its own, as for a guardrail
		case len(inner) == 1 && (!outer.sums || inner[0].call.Input == wire.Unreported):
			own = inner
		default:
			outer.call.Dropped = true
			sums++
			return inner
		}
		if len(own) > 1 { // they may yet be siblings, which must have no logger in common
			outer.loggers = nil
		}
		for _, s := range own {
			s.absorb(outer)
		}
		merged++
		return inner
	}
	for _, s := range outermost {
		requests(s)
	}
	return merged, sums
}

// mayDescribe reports whether a span within s may be of the same request, though its counts differ.
func (s *span) mayDescribe(inner *span) bool {
	return inner.call.Input == wire.Unreported || inner.call.Output == s.call.Output || s.model == 0 || inner.call.Model == s.model
}

// wrapper returns the nearest span around s that describes a request and was open when s began.
// Some tracers make each request a child of the one before.
func (d *otel) wrapper(s *span) *span {
	for outer := range d.ancestors(s) {
		if outer.call == nil || outer.call.Dropped {
			continue
		}
		// A server has a clock of its own, and a span without usage may end before its stream.
		ended := outer.call.Service >= 0 && outer.call.End() <= s.call.Start
		if !ended || s.byEngine || outer.sums || outer.call.Input == wire.Unreported && !slices.Equal(outer.loggers, s.loggers) {
			return outer
		}
	}
	return nil
}

// remaining returns the spans that still stand for a request, in order of start.
func (d *otel) remaining() []*span {
	spans := slices.DeleteFunc(slices.Clone(d.calls), func(s *span) bool { return s.call.Dropped })
	slices.SortStableFunc(spans, func(a, b *span) int { return cmp.Compare(a.call.Start, b.call.Start) })
	return spans
}

// A requestKey holds what the spans of one request agree in.
type requestKey struct {
	traceOrResponse traffic.Name
	input, output   int
}

// mergePrefills merges a prefill worker's span into that of the decode worker, and returns how many go.
func (d *otel) mergePrefills() (merged int) {
	prefills, spans := map[requestKey][]*span{}, d.remaining()
	key := func(s *span) requestKey { return requestKey{traceOrResponse: s.trace, input: s.call.Input} }
	for _, s := range spans {
		if s.prefill {
			prefills[key(s)] = append(prefills[key(s)], s)
		}
	}
	for _, s := range spans {
		if waiting := prefills[key(s)]; s.byEngine && !s.prefill && len(waiting) > 0 {
			prefill, end := waiting[0], s.call.End()
			s.absorb(prefill)
			s.call.Start = min(s.call.Start, prefill.call.Start)
			s.call.Service, prefills[key(s)] = end-s.call.Start, waiting[1:]
			merged++
		}
	}
	return merged
}

// mergeSiblings merges the spans that different loggers wrote of one request without knowing of each
// other, and returns how many go. They agree in their counts, overlap, and share a trace or a response's id.
func (d *otel) mergeSiblings() (merged int) {
	open := map[requestKey][]*span{}
	for _, s := range d.remaining() {
		if s.call.Input == wire.Unreported {
			continue
		}
		for _, name := range []traffic.Name{s.responseID, s.trace} {
			if name == 0 {
				continue
			}
			key := requestKey{name, s.call.Input, s.call.Output}
			earlier := open[key][max(0, len(open[key])-maxLookBack):]
			i := slices.IndexFunc(earlier, func(other *span) bool {
				sameLogger := slices.ContainsFunc(other.loggers, func(logger traffic.Name) bool { return slices.Contains(s.loggers, logger) })
				return !other.call.Dropped && other != s && s.call.Start < other.call.End() && !sameLogger
			})
			if i >= 0 {
				s.absorb(earlier[i])
				merged++
			}
			open[key] = append(earlier, s)
		}
	}
	return merged
}

// lostRequests counts the undescribed spans whose request no other span describes.
func (d *otel) lostRequests() (count int) {
	described := func(s *span) bool {
		for outer := range d.ancestors(s) {
			if outer.call != nil && !outer.sums {
				return true
			}
		}
		return s.aroundCall
	}
	for _, s := range d.undescribed {
		if !described(s) {
			count++
		}
	}
	return count
}
