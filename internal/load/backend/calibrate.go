package backend

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/prompt"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/transport"
	"github.com/turnload/turnload/metrics"
)

// calibrate sends three small chat requests, whose usage tells what the server
// counts for a word and for its template. A server that reports no usage is
// taken to count a token a word.
func (h *HTTP) calibrate(ctx context.Context, options Options) (*prompt.Chat, error) {
	few, many := 32, 800
	if limit := h.Config.MaxContext; limit > 0 {
		many = min(many, max(8, limit/8))
		few = min(few, many/2)
	}
	var counts [3]float64
	session := options.SessionTag + openai.SizingSuffix
	for i, words := range [][]int{{few}, {many}, {few - 2, 1, 1}} {
		result := h.client.Do(ctx, &client.Request{
			Headers: []transport.Header{
				{Name: openai.HeaderSessionID, Value: session},
				{Name: openai.HeaderRequestID, Value: fmt.Sprintf("%s:%d:0:%d", session, i+1, i)},
			},
			Prompt:    func(w io.Writer) error { return prompt.Sample(w, options.Salt, words...) },
			MaxTokens: 1,
		})
		// The count of the prompt holds even if the reply was amiss.
		if result.Status != metrics.StatusOK && result.Usage.Prompt == openai.Unreported && result.Events == 0 {
			return nil, fmt.Errorf("a request to size chat prompts failed: %s", cmp.Or(result.Message, "cancelled"))
		}
		counts[i] = float64(result.Usage.Prompt)
	}
	chat := prompt.Chat{PerWord: 1}
	if perWord := (counts[1] - counts[0]) / float64(many-few); perWord > 0.1 && min(counts[0], counts[2]) > 0 {
		chat = prompt.Chat{PerWord: perWord, PerRequest: counts[0] - perWord*float64(few), PerExchange: counts[2] - counts[0]}
	}
	return &chat, nil
}
