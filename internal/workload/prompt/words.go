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

// A Passage is the first words of the made-up text that a key names.
type Passage struct {
	Key   uint64
	Words int
}

// A filler is a made-up text.
type filler []Passage

// UserMessage returns a message of passages, in the words that a run's prompts have.
func UserMessage(passages ...Passage) wire.Message { return filler(passages).message(wire.RoleUser) }

func (f filler) message(role wire.Role) wire.Message {
	return wire.Message{Role: role, Filler: f.pieces}
}

func (f filler) pieces(yield func([]byte) bool) {
	buffer := make([]byte, wordsAtOnce*wordBytes)
	skip := len(" ") // before the first word
	for _, passage := range f {
		for from := 0; from < passage.Words; from += wordsAtOnce {
			count := min(wordsAtOnce, passage.Words-from)
			for i := range count {
				at := int(draw(passage.Key, from+i)>>32) % wordCount * wordBytes
				copy(buffer[i*wordBytes:], words[at:at+wordBytes])
			}
			if !yield(buffer[skip : count*wordBytes]) {
				return
			}
			skip = 0
		}
	}
}
