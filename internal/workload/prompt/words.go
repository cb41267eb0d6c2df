package prompt

import "github.com/turnload/turnload/internal/wire"

// words are common, so that tokenizers spend the same on each, and all of one
// width, so that counting bytes gives a steady ratio too. A message's first word
// has no space, so each is one token both ways in GPT-2's vocabulary, cl100k and o200k.
const words = " the and for are but not you all any can had her was one our out day get has him his how man new now old see two way who boy did" +
	" its let put say she too use add age ago air arm art ask bad bag bar bed big bit box bus buy car cat cup cut dog dry due ear eat" +
	" end eye far few fit fix fly fun gas got gap hit hot ice job key kid law lay led leg lie log lot low map may met mix net nor off" +
	" oil own pay per pop ran raw red row run sat sea set sit six sky son sum sun tag tax tip ten top try van via war web why win yes"

const (
	wordBytes   = len(" the")
	wordCount   = len(words) / wordBytes
	wordsAtOnce = 256
)

// A wordRun is the first words of the stream named by key.
type wordRun struct {
	key   uint64
	count int
}

// A filler is a made-up text.
type filler []wordRun

func (f filler) message(role wire.Role) wire.Message {
	return wire.Message{Role: role, Filler: f.pieces}
}

func (f filler) pieces(yield func([]byte) bool) {
	buffer := make([]byte, wordsAtOnce*wordBytes)
	skip := len(" ") // before the first word
	for _, run := range f {
		for from := 0; from < run.count; from += wordsAtOnce {
			count := min(wordsAtOnce, run.count-from)
			for i := range count {
				at := int(draw(run.key, from+i)>>32) % wordCount * wordBytes
				copy(buffer[i*wordBytes:], words[at:at+wordBytes])
			}
			if !yield(buffer[skip : count*wordBytes]) {
				return
			}
			skip = 0
		}
	}
}
