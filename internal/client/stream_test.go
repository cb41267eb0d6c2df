package client

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/sse"
)

func idleClient() *Client {
	c, _ := New(Config{Endpoints: []string{"unused:1"}}, true)
	return c
}

func idleStream(maxTokens int) *stream {
	return &stream{
		readDelay: func() time.Duration { return 0 },
		client:    idleClient(), request: *asking(maxTokens, 1), result: Result{Usage: wire.NoUsage()},
		splitter: sse.Splitter{Limit: 8 << 20, Shorten: wire.DropPromptIDs},
	}
}

func ms(n int) time.Time { return time.UnixMilli(int64(n)) }

func TestOnlyGeneratedOutputIsTimed(t *testing.T) {
	for name, output := range map[string]string{
		"text":              `{"choices":[{"text":" "}]}`,
		"content":           `{"choices":[{"delta":{"role":"assistant","content":"a"}}]}`,
		"reasoning":         `{"choices":[{"delta":{"reasoning":"a","content":null}}]}`,
		"reasoning_content": `{"choices":[{"delta":{"reasoning_content":"a"}}]}`,
		"a tool call":       `{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"call"}]}}]}`,
		"an id and no text": `{"choices":[{"text":"","token_ids":[5]}]}`,
		"Dynamo's ids":      `{"choices":[{"text":""}],"nvext":{"completion_token_ids":[5]}}`,
		"llama.cpp's ids":   `{"choices":[{"text":"","logprobs":{"content":[{"id":5}]}}]}`,
	} {
		s := idleStream(3)
		for i, piece := range []string{
			": ping\n\n" + events(`{"choices":[{"delta":{"role":"assistant","content":"","tool_calls":[]},"token_ids":[],"prompt_token_ids":[1,2]}]}`),
			events(output), events(output), events(`{"choices":[{"delta":{}}]}`), events(output), events(finish, usage(3)),
		} {
			if err := s.Consume([]byte(piece), ms(100*i)); err != nil {
				t.Fatal(err)
			}
			if firstOrLastIsNext := i == 0 || i >= 2; s.Urgent() != firstOrLastIsNext {
				t.Errorf("%s: after piece %d, Urgent is %t", name, i, s.Urgent())
			}
		}
		if r := s.result; r.FirstToken != ms(100) || r.LastToken != ms(400) || r.MaxGap != 200*time.Millisecond || r.Events != 3 || r.Usage.Cached != 4 {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestUsageIsReadWhereverItComes(t *testing.T) {
	s := idleStream(2)
	piece := events(
		`{"choices":[{"text":"a"}],"usage":{"prompt_tokens":9,"completion_tokens":1,"prompt_tokens_details":{"cached_tokens":8}}}`,
		`{"choices":[{"text":"b","finish_reason":"length"}],"usage":{"prompt_tokens":9.0,"completion_tokens":2,"prompt_tokens_details":null}}`)
	if err := s.Consume([]byte(piece), ms(1)); err != nil || s.result.Usage != (wire.Usage{Prompt: 9, Completion: 2, Cached: 8}) {
		t.Errorf("usage %+v, error %v", s.result.Usage, err)
	}
}

// However the pieces fall, the prompt's ids are dropped, the ids around them are kept, and
// the event is stamped with the read that ended it.
func TestPromptIDsAreSkipped(t *testing.T) {
	for length := 1; length < 3000; length += 37 {
		for _, size := range []int{1, 700, 1024, 16 << 10} {
			s := idleStream(1)
			text := events(`{"choices":[{"text":"\"prompt_token_ids\":[","prompt_token_ids": [` + strings.Repeat("12345,", length) + `1],"token_ids":[77]}]}`)
			reads := 0
			for piece := range slices.Chunk([]byte(text), size) {
				reads++
				if err := s.Consume(piece, ms(reads)); err != nil {
					t.Fatalf("%d prompt ids in pieces of %d: %v", length, size, err)
				}
			}
			if r := s.result; !slices.Equal(r.IDs, []uint32{77}) || r.FirstToken != ms(reads) || s.received.bytes != 20 {
				t.Fatalf("%d prompt ids in pieces of %d: %+v", length, size, r)
			}
		}
	}
}
