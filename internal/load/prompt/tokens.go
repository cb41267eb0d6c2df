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
	MinVocabSize     = 200
	MaxVocabSize     = 1_000_000
)

// A piece is rendered at a time, so that no prompt needs a buffer of its size.
const (
	pieceTokens = 512
	pieceBytes  = len(",4294967295")*pieceTokens + 8 // an id of the server's may be that long
)

// A Renderer writes prompts as the JSON value that a request carries.
type Renderer interface {
	Render(w io.Writer, p *Prompt) error
}

// Tokens renders prompts as arrays of token ids.
type Tokens struct {
	first, count uint64 // of the ids that may be drawn
	// An id is spelled from two tables, small enough to stay in the processor's
	// cache. An entry of hundreds holds a comma and the digits, with their count
	// in the top byte.
	hundreds []uint64
	units    [100]uint16
	pieces   sync.Pool
}

// NewTokens returns a renderer that draws ids below vocabSize. It leaves out
// the first 1,000, among which vocabularies keep special tokens and raw bytes.
func NewTokens(vocabSize int) *Tokens {
	first := min(1000, vocabSize/2)
	t := &Tokens{first: uint64(first), count: uint64(vocabSize - first), hundreds: make([]uint64, vocabSize/100+1)}
	t.pieces.New = func() any { return new([pieceBytes]byte) }
	for i := range t.hundreds {
		var text [8]byte
		text[7] = byte(len(strconv.AppendInt(append(text[:0], ','), int64(i), 10)))
		t.hundreds[i] = binary.LittleEndian.Uint64(text[:])
	}
	for i := range t.units {
		t.units[i] = binary.LittleEndian.Uint16([]byte{byte('0' + i/10), byte('0' + i%10)})
	}
	return t
}

// Render implements Renderer.
func (t *Tokens) Render(w io.Writer, p *Prompt) error {
	piece := t.pieces.Get().(*[pieceBytes]byte)
	defer t.pieces.Put(piece)
	start := 0
	for _, s := range p.spans {
		for from := start; from < s.end; from += pieceTokens {
			to := min(from+pieceTokens, s.end)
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
	n := uint64(0)
	for position := from; position < to; position++ {
		id := uint32(t.first + (draw(key, position)>>32)*t.count>>32)
		hundreds := t.hundreds[id/100]
		binary.LittleEndian.PutUint64(piece[n:], hundreds)
		n += hundreds>>56 + 2
		binary.LittleEndian.PutUint16(piece[n-2:], t.units[id%100])
	}
	return piece[:n]
}
