package prompt

import (
	"encoding/binary"
	"io"
	"strconv"
	"sync"
)

// The sizes of vocabulary that token ids may be drawn for.
const (
	DefaultVocabSize = 32_000
	MinVocabSize     = 16
	MaxVocabSize     = 1_000_000
)

// A piece is rendered at a time, so that no prompt needs a buffer of its size.
const (
	pieceTokens = 1 << 10
	pieceBytes  = 8*pieceTokens + 64
)

// A Renderer writes prompts as the JSON value that a request carries.
type Renderer interface {
	Render(w io.Writer, p *Prompt) error
}

// Tokens renders prompts as arrays of token ids.
type Tokens struct {
	// spellings holds a comma and the digits of each id that may be drawn,
	// with their count in the top byte: one store writes a token.
	spellings []uint64
	pieces    sync.Pool
}

// NewTokens returns a renderer that draws ids below vocabSize. It leaves out
// the first 1,000, among which vocabularies keep special tokens and raw bytes.
func NewTokens(vocabSize int) *Tokens {
	first := min(1000, vocabSize/2)
	t := &Tokens{spellings: make([]uint64, vocabSize-first)}
	t.pieces.New = func() any { return new([pieceBytes]byte) }
	for i := range t.spellings {
		var text [8]byte
		text[7] = byte(len(strconv.AppendInt(append(text[:0], ','), int64(first+i), 10)))
		t.spellings[i] = binary.LittleEndian.Uint64(text[:])
	}
	return t
}

// Render implements Renderer.
func (t *Tokens) Render(w io.Writer, p *Prompt) error {
	piece := t.pieces.Get().(*[pieceBytes]byte)
	defer t.pieces.Put(piece)
	start := 0
	for _, s := range p.spans {
		for from := start; from < s.end; from += pieceTokens / 2 {
			to := min(from+pieceTokens/2, s.end) // the server's ids may have ten digits
			text := piece[:0]
			if s.source.reply == nil {
				text = t.drawn(piece, s.source.key, from, to)
			} else {
				for _, id := range s.source.reply.IDs[from-start : to-start] {
					text = strconv.AppendUint(append(text, ','), uint64(id), 10)
				}
			}
			if from == 0 {
				text[0] = '['
			}
			if to == p.Len() {
				text = append(text, ']')
			}
			if _, err := w.Write(text); err != nil {
				return err
			}
		}
		start = s.end
	}
	return nil
}

func (t *Tokens) drawn(piece *[pieceBytes]byte, key uint64, from, to int) []byte {
	spellings, n := t.spellings, uint64(0)
	for position := from; position < to; position++ {
		spelling := spellings[(draw(key, position)>>32)*uint64(len(spellings))>>32]
		binary.LittleEndian.PutUint64(piece[n:], spelling)
		n += spelling >> 56
	}
	return piece[:n]
}
