package prompt

// A builder assembles a prompt from its start. It repeats a history, the previous prompt
// and its reply, until the hash ids call for tokens that differ from it.
type builder struct {
	spans  []span
	length int
	// history holds the spans that lie ahead, and is empty once the prompt has
	// left it. The prompt equals it up to matched.
	history []span
	matched int
	// wordsEnd goes into each source that extend makes.
	wordsEnd int
}

// follow appends a given source up to a position, and leaves the history unless that has the same source.
func (b *builder) follow(s *source, end int) {
	for b.length < end && len(b.history) > 0 && b.history[0].source == s {
		b.takeHistory(end)
	}
	if b.length < end {
		b.history = nil
		b.push(s, end)
	}
}

// extend appends the history and then the new source named by key, up to a position.
func (b *builder) extend(key uint64, end int) {
	for b.length < end && len(b.history) > 0 {
		b.takeHistory(end)
	}
	if b.length < end {
		b.push(&source{key: key, wordsEnd: b.wordsEnd}, end)
	}
}

func (b *builder) takeHistory(limit int) {
	next := b.history[0]
	if next.end <= limit {
		b.history = b.history[1:]
	}
	b.push(next.source, min(next.end, limit))
	b.matched = b.length
}

func (b *builder) push(s *source, end int) {
	if last := len(b.spans) - 1; last >= 0 && b.spans[last].source == s {
		b.spans[last].end = end
	} else {
		b.spans = append(b.spans, span{s, end})
	}
	b.length = end
}

func endOf(spans []span) int {
	if len(spans) == 0 {
		return 0
	}
	return spans[len(spans)-1].end
}
