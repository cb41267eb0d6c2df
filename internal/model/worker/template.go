package worker

// The chat template's own tokens, which no word has.
const (
	messageStart = 1
	messageEnd   = 2
)

// A Template is a simulated model's chat template.
type Template struct {
	// Without KeepReasoning the cache misses from the first reasoning that is dropped, as under Qwen3's template.
	KeepReasoning bool `json:"keep_reasoning" flag:"keep-reasoning" hidden:"run" help:"let the chat template keep reasoning before the last user message"`
}

// A Tool is one that a chat offers. Its Schema is JSON.
type Tool struct {
	Name                string
	Description, Schema []byte
}

// A Message is one of a chat. Calls holds the arguments of each tool call, as JSON.
type Message struct {
	Role            string
	Reasoning, Text []byte
	Calls           [][]byte
}

// ChatTokens returns a chat's prompt: one token a word, and three more a message. It
// ends by opening the assistant's message, so that a reply which is sent back
// continues the very tokens that the engine has seen.
func (t Template) ChatTokens(tools []Tool, system []byte, messages []Message) (tokens []uint32) {
	if len(tools)+len(system) > 0 {
		tokens = openMessage(tokens, "system")
		for _, tool := range tools {
			tokens = append(tokens, wordToken([]byte(tool.Name)))
			tokens = appendJSONWords(AppendWords(tokens, tool.Description), tool.Schema)
		}
		tokens = append(AppendWords(tokens, system), messageEnd)
	}
	lastUser := len(messages) - 1
	for lastUser >= 0 && messages[lastUser].Role != "user" {
		lastUser--
	}
	for i, message := range messages {
		tokens = openMessage(tokens, message.Role)
		if t.KeepReasoning || i > lastUser {
			tokens = AppendWords(tokens, message.Reasoning)
		}
		tokens = AppendWords(tokens, message.Text)
		for _, arguments := range message.Calls {
			tokens = appendJSONWords(tokens, arguments)
		}
		tokens = append(tokens, messageEnd)
	}
	return openMessage(tokens, "assistant")
}

func openMessage(tokens []uint32, role string) []uint32 {
	return append(tokens, messageStart, wordToken([]byte(role)))
}
