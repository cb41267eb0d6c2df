package prompt

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"math"
	"strings"

	"github.com/turnload/turnload/internal/load/workload"
)

// words are common, so that tokenizers spend the same on each, and all of one
// width, so that counting bytes gives a steady ratio too.
const words = " the and for are but not you all any can had her was one our out day get has him his how man new now old see two way who boy did" +
	" its let put say she too use add age ago air arm art ask bad bag bar bed big bit box bus buy car cat cup cut dog dry due ear eat" +
	" end eye far few fit fix fly fun gas got guy hit hot ice job key kid law lay led leg lie log lot low map may met mix net nor off" +
	" oil own pay per pop ran raw red row run sat sea set sit six sky son sum sun tag tax tea ten top try van via war web why win yes"

const (
	wordBytes = len(" the")
	wordCount = len(words) / wordBytes

	maxHeadroom = 0.045
	lookahead   = 64 // turns
)

// Chat renders prompts as messages: the replies are the assistant's, and what
// lies between them is the user's. Its fields say how the server counts tokens.
type Chat struct {
	// PerWord is the tokens of a word.
	PerWord float64
	// PerRequest is what the chat template adds to a lone user message, and
	// PerExchange what it adds for each further reply and user message.
	PerRequest, PerExchange float64
}

// Render implements Renderer. The words of a span depend only on what comes
// before it, so prompts that share spans share text. A span gets fewer words
// where the template's own tokens have put the count ahead.
func (c Chat) Render(w io.Writer, p *Prompt) error {
	m := messages{Writer: bufio.NewWriter(w)}
	m.open("[", "user")
	tokens, start := c.PerRequest, 0
	endUser := func(key uint64) {
		if m.empty { // templates refuse an empty message
			m.words(key, 1)
			tokens += c.PerWord
		}
	}
	lastKey := p.spans[0].source.key
	for _, s := range p.spans {
		length, said := s.end-start, s.source.reply
		if said == nil {
			end := min(s.end, cmp.Or(s.source.wordsEnd, s.end))
			count := max(0, int(math.Round((float64(end)-tokens)/c.PerWord)))
			m.words(s.source.key, count)
			tokens += float64(count) * c.PerWord
		} else {
			endUser(lastKey)
			// The server's own count corrects the drift of re-tokenized replies.
			if counted := float64(said.PromptTokens); math.Abs(counted-tokens) < tokens/4 {
				tokens = counted
			}
			m.open(`"},`, "assistant")
			if said.standIn {
				m.words(s.source.key, max(1, int(math.Round(float64(length)/c.PerWord))))
			} else {
				m.text(said.leading(length))
			}
			m.open(`"},`, "user")
			tokens += float64(length) + c.PerExchange
			lastKey = ^s.source.key
		}
		start = s.end
	}
	endUser(lastKey)
	m.put(`"}]`)
	return m.Flush()
}

// headroom returns how many tokens short the turn at an index should fall. Turns
// that add less than the template's own tokens run over, so the turns before
// them give way, by up to maxHeadroom of their length.
func (c Chat) headroom(session *workload.Session, index int) int {
	trace, turns := session.Trace, session.Turns
	over, most := 0.0, 0.0
	for i := index + 1; i < min(len(turns), index+lookahead) && turns[i].Continues && turns[i].Parent == i-1; i++ {
		room := trace.Input(&turns[i]) - trace.Input(&turns[i-1]) - trace.Output(&turns[i-1])
		over += c.PerExchange + c.PerWord - float64(room)
		// Half of the excess is shared out, so that short and long errors are alike.
		most = max(most, over/2)
	}
	return int(min(most, maxHeadroom*float64(trace.Input(&turns[index]))))
}

// leading returns about the first so many tokens of a reply's text.
func (r *reply) leading(tokens int) string {
	if tokens >= r.Tokens {
		return r.Text
	}
	return strings.ToValidUTF8(r.Text[:max(1, len(r.Text)*tokens/r.Tokens)], "")
}

// Sample writes messages that alternate between user and assistant and have the
// given numbers of words, for learning how a server counts them.
func Sample(w io.Writer, salt string, wordCounts ...int) error {
	m := messages{Writer: bufio.NewWriter(w)}
	key := derive(NewRun(Options{Salt: salt}).key, append([]int{kindStandIn}, wordCounts...)...)
	separator := "["
	for i, count := range wordCounts {
		m.open(separator, []string{"user", "assistant"}[i%2])
		m.words(derive(key, i), count)
		separator = `"},`
	}
	m.put(`"}]`)
	return m.Flush()
}

// messages writes a JSON array of messages. Flush reports any error.
type messages struct {
	*bufio.Writer
	empty bool // the open message has no content yet
}

func (m *messages) put(text string) { _, _ = m.WriteString(text) }

func (m *messages) open(separator, role string) {
	m.put(separator + `{"role":"` + role + `","content":"`)
	m.empty = true
}

func (m *messages) words(key uint64, count int) {
	for i := range count {
		at := int(draw(key, i)>>32) % wordCount * wordBytes
		word := words[at : at+wordBytes]
		if m.empty {
			word, m.empty = word[1:], false
		}
		m.put(word)
	}
}

func (m *messages) text(text string) {
	quoted, _ := json.Marshal(text) // a string always marshals
	_, _ = m.Write(quoted[1 : len(quoted)-1])
}
