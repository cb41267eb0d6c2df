package prompt

import "iter"

// ReplyName names the tokens of every reply in Spans. One name does for all, as
// for a model at temperature 0, whose reply depends only on what precedes it.
const ReplyName = 0

// Spans yields a prompt for a simulator that needs no tokens: for each stretch,
// a name and the position at which it ends. Two prompts have the same token at
// a position if they have the same name there.
func (p *Prompt) Spans() iter.Seq2[uint64, int] {
	return func(yield func(uint64, int) bool) {
		for _, s := range p.spans {
			name := s.source.key
			if s.source.reply != nil {
				name = ReplyName
			}
			if !yield(name, s.end) {
				return
			}
		}
	}
}
