package prompt

import "github.com/turnload/turnload/internal/wire"

// A Passage is the first words of the made-up text that a key names.
type Passage struct {
	Key   uint64
	Words int
}

// UserMessage returns a message of passages, in the words that a run's prompts have.
func UserMessage(passages ...Passage) wire.Message {
	text := make(filler, len(passages))
	for i, p := range passages {
		text[i] = wordRun{p.Key, p.Words}
	}
	return text.message(wire.RoleUser)
}
