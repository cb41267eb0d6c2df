package sim

import (
	"bytes"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/turnload/turnload/internal/cluster/engine"
	"github.com/turnload/turnload/internal/wire"
)

// The chat template's own tokens, which no word has.
const (
	messageStart = 1
	messageEnd   = 2
)

// promptTokens returns a request's prompt: one token a word, and three more a
// message. A chat ends by opening the assistant's message, so that a reply
// which is sent back continues the very tokens that the engine has seen.
func promptTokens(r *wire.Request) []uint32 {
	c := r.Conversation
	if c == nil {
		return appendWords(r.IDs, r.Text)
	}
	var tokens []uint32
	if len(c.System) > 0 {
		tokens = append(appendWords(openMessage(tokens, wire.RoleSystem), c.System), messageEnd)
	}
	for _, message := range c.Messages {
		tokens = append(appendWords(openMessage(tokens, message.Role), message.Text), messageEnd)
	}
	return openMessage(tokens, wire.RoleAssistant)
}

func openMessage(tokens []uint32, role wire.Role) []uint32 {
	return append(tokens, messageStart, wordToken([]byte(role)))
}

func appendWords(tokens []uint32, text []byte) []uint32 {
	for word := range bytes.FieldsSeq(text) {
		tokens = append(tokens, wordToken(word))
	}
	return tokens
}

// appendWord appends a generated token as a word that wordToken reads back.
func appendWord(text []byte, token uint32) []byte {
	return strconv.AppendUint(append(text, " t"...), uint64(token), 10)
}

func wordToken(word []byte) uint32 {
	if len(word) > 1 && word[0] == 't' && '1' <= word[1] && word[1] <= '9' {
		if token, err := strconv.Atoi(string(word[1:])); err == nil && engine.FirstToken <= token && token < engine.EndToken {
			return uint32(token)
		}
	}
	return engine.FirstToken + uint32(xxhash.Sum64(word)%(engine.EndToken-engine.FirstToken))
}
