package prompt

import "github.com/turnload/turnload/internal/wire"

// A Counter returns the server's count of a conversation's tokens, or wire.Unreported.
type Counter func(*wire.Conversation) (int, error)

// MeasureChat counts three small conversations, which tells what the server
// counts for a word and for its template. A server that reports no usage is
// taken to count a token a word. A maxContext of 0 is no limit.
func MeasureChat(salt string, maxContext int, count Counter) (*Chat, error) {
	few, many := 32, 800
	if maxContext > 0 {
		many = min(many, max(8, maxContext/8))
		few = min(few, many/2)
	}
	var counts [3]float64
	for i, wordCounts := range [][]int{{few}, {many}, {few - 2, 1, 1}} {
		tokens, err := count(sample(salt, wordCounts))
		if err != nil {
			return nil, err
		}
		counts[i] = float64(tokens)
	}
	perWord := (counts[1] - counts[0]) / float64(many-few)
	if perWord <= 0.1 || min(counts[0], counts[2]) <= 0 {
		return &Chat{PerWord: 1}, nil
	}
	return &Chat{PerWord: perWord, PerRequest: counts[0] - perWord*float64(few), PerExchange: counts[2] - counts[0]}, nil
}

// sample returns messages that alternate between user and assistant, and have the given numbers of words.
func sample(salt string, wordCounts []int) *wire.Conversation {
	key := derive(NewRun(Options{Salt: salt}).key, append([]int{kindStandIn}, wordCounts...)...)
	conversation := new(wire.Conversation)
	for i, count := range wordCounts {
		role := []wire.Role{wire.RoleUser, wire.RoleAssistant}[i%2]
		conversation.Add(filler{{derive(key, i), count}}.message(role))
	}
	return conversation
}
