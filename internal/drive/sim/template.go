package sim

import "github.com/turnload/turnload/internal/wire"

// The chat template's own tokens, which no word has.
const (
	messageStart = 1
	messageEnd   = 2
)

// promptTokens returns a request's prompt: one token a word, and three more a
// message. A chat ends by opening the assistant's message, so that a reply
// which is sent back continues the very tokens that the engine has seen.
//
// As Qwen3's template does, it drops the reasoning before the last user message
// unless told to keep it. The cache then misses from there on.
func promptTokens(r *wire.Request, keepReasoning bool) []uint32 {
	c := r.Conversation
	if c == nil {
		return appendWords(r.IDs, r.Text)
	}
	var tokens []uint32
	if len(c.Tools)+len(c.System) > 0 {
		tokens = openMessage(tokens, wire.RoleSystem)
		for _, tool := range c.Tools {
			tokens = append(tokens, wordToken([]byte(tool.Name)))
			tokens = appendJSONWords(appendWords(tokens, tool.Description), tool.Schema)
		}
		tokens = append(appendWords(tokens, c.System), messageEnd)
	}
	lastUser := len(c.Messages) - 1
	for lastUser >= 0 && c.Messages[lastUser].Role != wire.RoleUser {
		lastUser--
	}
	for i, message := range c.Messages {
		tokens = openMessage(tokens, message.Role)
		if keepReasoning || i > lastUser {
			tokens = appendWords(tokens, message.Reasoning)
		}
		tokens = appendWords(tokens, message.Text)
		for _, call := range message.Calls {
			tokens = appendJSONWords(tokens, call.Arguments)
		}
		tokens = append(tokens, messageEnd)
	}
	return openMessage(tokens, wire.RoleAssistant)
}

func openMessage(tokens []uint32, role wire.Role) []uint32 {
	return append(tokens, messageStart, wordToken([]byte(role)))
}
