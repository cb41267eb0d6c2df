package prompt

import (
	"iter"
)

// The sizes of vocabulary that token ids may be drawn for.
const (
	DefaultVocabSize = 32_000
	MinVocabSize     = 200
	MaxVocabSize     = 1_000_000
)

// idsAtOnce ids are drawn at a time, so that no prompt needs a buffer of its size.
const idsAtOnce = 512

// IDs yields the prompt's token ids piece by piece. A piece is valid until the next.
func (p *Prompt) IDs(vocabSize int) iter.Seq[[]uint32] {
	first := min(1000, vocabSize/2) // vocabularies start with special tokens and raw bytes
	count := vocabSize - first
	return func(yield func([]uint32) bool) {
		buffer := make([]uint32, idsAtOnce)
		start := 0
		for _, s := range p.spans {
			for from := start; from < s.end; from += idsAtOnce {
				piece := buffer[:min(idsAtOnce, s.end-from)]
				if s.source.reply == nil {
					drawIDs(piece, s.source.key, from, uint64(first), uint64(count))
				} else {
					copy(piece, s.source.reply.IDs[from-start:])
				}
				if !yield(piece) {
					return
				}
			}
			start = s.end
		}
	}
}

func drawIDs(ids []uint32, key uint64, position int, first, count uint64) {
	for i := range ids {
		ids[i] = uint32(first + (draw(key, position+i)>>32)*count>>32)
	}
}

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

// SpanCount returns how many spans Spans yields.
func (p *Prompt) SpanCount() int { return len(p.spans) }
