package sim

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/cluster/engine"
	"github.com/turnload/turnload/internal/wire/openai"
)

const (
	doneEvent = "data: [DONE]\n\n"
	// maxBatch bounds the bytes that a reply gathers for one write, and keeps after it.
	maxBatch = 16 << 10
)

// A reply spells the answer to one request, as vLLM does. Its JSON is put
// together by hand, because a token must cost next to nothing.
type reply struct {
	chat, streamed     bool
	withUsage, withIDs bool
	request            *engine.Request
	cached             *int // the hit to report

	head   string   // every object's opening members
	prompt []uint32 // until it has been echoed
	prefix engine.Prefix
	sent   int
	events []byte
}

func newReply(id, model string, body *openai.IncomingRequest, prompt []uint32, request *engine.Request) *reply {
	r := &reply{
		chat: len(body.Messages) > 0, streamed: body.Stream, withUsage: body.IncludeUsage, withIDs: body.ReturnTokenIDs,
		request: request, cached: &request.Cached, prefix: request.Prefix(),
	}
	object := "text_completion"
	if r.chat && r.streamed {
		object = "chat.completion.chunk"
	} else if r.chat {
		object = "chat.completion"
	}
	r.head = fmt.Sprintf(`{"id":%s,"object":%q,"created":%d,"model":%s,`, marshal(id), object, time.Now().Unix(), marshal(model))
	if r.withIDs {
		r.prompt = prompt
	}
	return r
}

// marshal is for the types that always marshal.
func marshal[T string | transferParams](value T) []byte {
	text, _ := json.Marshal(value)
	return text
}

// writeTokens writes an event for each token up to generated, and after the
// last one the events that end a stream.
func (r *reply) writeTokens(w io.Writer, generated int) error {
	for r.sent < generated {
		b := r.events[:0]
		if r.chat && r.sent == 0 {
			b = r.appendEcho(r.openEvent(b))
			b = append(b, `"choices":[{"index":0,"delta":{"role":"assistant","content":""},"logprobs":null,"finish_reason":null}]}`+"\n\n"...)
		}
		for more := true; more; more = r.sent < generated && len(b) < maxBatch {
			b = append(r.appendChoice(r.openEvent(b), 1), "}\n\n"...)
		}
		if r.sent == r.request.MaxTokens {
			if r.withUsage {
				b = append(r.appendUsage(append(r.openEvent(b), `"choices":[]`...)), "}\n\n"...)
			}
			b = append(b, doneEvent...)
		}
		if cap(b) <= maxBatch {
			r.events = b
		}
		if _, err := w.Write(b); err != nil {
			return err
		}
	}
	return nil
}

// whole returns the unstreamed answer to a request that has finished.
func (r *reply) whole(transfer []byte) []byte {
	b := []byte(r.head)
	if r.chat {
		b = r.appendEcho(b)
	}
	b = r.appendUsage(r.appendChoice(b, r.request.MaxTokens))
	return fmt.Appendf(b, `,"kv_transfer_params":%s}`, transfer)
}

func (r *reply) openEvent(b []byte) []byte { return append(append(b, "data: "...), r.head...) }

// appendChoice appends the member "choices" with the next count tokens.
func (r *reply) appendChoice(b []byte, count int) []byte {
	b = append(b, `"choices":[{"index":0,`...)
	closing := `"},`
	switch {
	case !r.chat:
		b, closing = append(r.appendEcho(b), `"text":"`...), `",`
	case r.streamed:
		b = append(b, `"delta":{"content":"`...)
	default:
		b = append(b, `"message":{"role":"assistant","content":"`...)
	}
	tokens := make([]uint32, 0, 1)
	for range count {
		token := r.prefix.Generate()
		b, tokens = spell(b, token), append(tokens, token)
	}
	b = append(b, closing...)
	if r.withIDs {
		b = appendIDs(b, `"token_ids":[`, tokens)
	}
	if r.sent += count; r.sent == r.request.MaxTokens {
		return append(b, `"logprobs":null,"finish_reason":"length"}]`...)
	}
	return append(b, `"logprobs":null,"finish_reason":null}]`...)
}

// appendEcho appends the prompt's ids, once and only if they were asked for.
func (r *reply) appendEcho(b []byte) []byte {
	if r.prompt != nil {
		b, r.prompt = appendIDs(b, `"prompt_token_ids":[`, r.prompt), nil
	}
	return b
}

// appendIDs appends a member whose list is not empty, and a comma.
func appendIDs(b []byte, opening string, ids []uint32) []byte {
	b = append(b, opening...)
	for _, id := range ids {
		b = append(strconv.AppendUint(b, uint64(id), 10), ',')
	}
	return append(b[:len(b)-1], "],"...)
}

func (r *reply) appendUsage(b []byte) []byte {
	return fmt.Appendf(b, `,"usage":{"prompt_tokens":%d,"total_tokens":%d,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}`,
		r.request.Prompt, r.request.Prompt+r.sent, r.sent, *r.cached)
}
