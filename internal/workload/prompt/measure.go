package prompt

import "github.com/turnload/turnload/internal/wire"

// A Counter returns the server's count of a conversation's tokens, or wire.Unreported.
type Counter func(*wire.Conversation) (int, error)

// MeasureChat counts a few small conversations, which tells what the server
// counts for a word, for its template and for so many tools, and what it does
// with reasoning. A server that reports no usage is taken to count a token a
// word. A maxContext of 0 is no limit.
func MeasureChat(salt string, tools, maxContext int, count Counter) (*Chat, error) {
	few, many, reasoning := 32, 800, 400
	if maxContext > 0 {
		many = min(many, max(8, maxContext/8))
		few = min(few, many/2)
		reasoning = min(reasoning, 2*many)
	}
	chat := &Chat{Tools: Tools(salt, tools)}
	// Tools of another salt take as many tokens, and leave the run's own out of the cache.
	sampleTools := Tools(salt+wire.SizingSuffix, tools)
	var failure error
	measure := func(tools []wire.Tool, words, reasoningWords int, exchange bool) float64 {
		if failure != nil {
			return 0
		}
		var tokens int
		tokens, failure = count(sample(salt, tools, words, reasoningWords, exchange))
		return float64(tokens)
	}
	short, long := measure(nil, few, 0, false), measure(nil, many, 0, false)
	withTools := short
	if tools > 0 {
		withTools = measure(sampleTools, few, 0, false)
	}
	if failure != nil {
		return nil, failure
	}
	withExchange := measure(sampleTools, few, reasoning, true)
	if failure != nil {
		chat.Reasoning, failure = ReasoningRefused, nil
		withExchange = measure(sampleTools, few, 0, true)
	}
	if failure != nil {
		return nil, failure
	}

	chat.PerWord = (long - short) / float64(many-few)
	if chat.PerWord <= 0.1 || min(short, withTools, withExchange) <= 0 {
		chat.PerWord, chat.ToolTokens = 1, 2*descriptionWords*tools
		chat.PerRequest = float64(chat.ToolTokens)
		return chat, nil
	}
	chat.PerRequest = withTools - chat.PerWord*float64(few)
	if added := int(withTools - short); added > tools { // less is noise, from a template that ignores tools
		chat.ToolTokens = added
	}
	// The reasoning is far longer than what any template adds for an exchange.
	chat.PerExchange = max(0, withExchange-withTools)
	switch reasoningTokens := chat.PerWord * float64(reasoning); {
	case chat.Reasoning == ReasoningRefused:
	case chat.PerExchange > 0.8*reasoningTokens:
		chat.PerExchange = max(0, chat.PerExchange-reasoningTokens)
	default:
		chat.Reasoning = ReasoningDropped
	}
	return chat, nil
}

// sample returns a conversation of so many words. With an exchange, a reply and
// the input after it take one of them each.
func sample(salt string, tools []wire.Tool, words, reasoningWords int, exchange bool) *wire.Conversation {
	if exchange {
		words -= 2
	}
	key := derive(saltKey(salt), kindStandIn, len(tools), words, reasoningWords)
	text := func(name, count int) wire.Message { return UserMessage(Passage{derive(key, name), count}) }
	conversation := &wire.Conversation{Tools: tools, Messages: []wire.Message{text(0, words)}}
	if exchange {
		reply, reasoning := text(1, 1), text(2, reasoningWords)
		reply.Reasoning = reasoning.Content()
		Continue(conversation, reply, text(3, 1))
	}
	return conversation
}
