package sim

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/wire"
)

// maxBatch bounds the bytes that a reply gathers for one write, and keeps after it.
const maxBatch = 16 << 10

// shapeReply returns the shape of the answer to a request, and refuses the lengths that vLLM would.
func shapeReply(config *worker.Config, body *wire.Request, prompt int) (shape worker.Shape, err error) {
	shape = config.Replies.Shape(worker.Ask{
		MaxTokens: body.MaxTokens, MinTokens: body.MinTokens, IgnoreEOS: body.IgnoreEOS, Room: config.MaxModelLen - prompt,
		Chat:     body.Conversation != nil,
		MayCall:  body.Conversation != nil && len(body.Conversation.Tools) > 0 && body.ToolChoice != "none",
		MustCall: body.ToolChoice != "" && body.ToolChoice != "auto",
	})
	switch maxTokens := shape.Limit; {
	case body.Prompts > 1:
		err = errors.New("the simulator takes one prompt a request")
	case prompt == 0:
		err = errors.New("the prompt has no tokens")
	case maxTokens < 1:
		err = fmt.Errorf("max_tokens must be at least 1, got %d", maxTokens)
	case body.MinTokens < 0:
		err = fmt.Errorf("min_tokens must be greater than or equal to 0, got %d", body.MinTokens)
	case body.MinTokens > maxTokens:
		err = fmt.Errorf("min_tokens must be less than or equal to max_tokens=%d, got %d", maxTokens, body.MinTokens)
	case prompt+maxTokens > config.MaxModelLen:
		err = fmt.Errorf("this model's maximum context length is %d tokens, but the request needs %d: %d for the prompt and %d for the completion",
			config.MaxModelLen, prompt+maxTokens, prompt, maxTokens)
	}
	return shape, err
}

// A reply makes the words of one request's answer, for its API's writer.
type reply struct {
	worker.Shape
	writer   wire.ReplyWriter
	streamed bool
	prompt   int
	cached   *int // the hit to report, once the engine knows it
	call     wire.ToolCall

	prefix engine.Prefix
	sent   int
	output wire.Output
	events []byte
	// stepLengths has, at the first token of each step, how many it gave if several. It is nil without speculation.
	// The worker writes an element before it announces those tokens, so this needs no lock.
	stepLengths []uint8
	stepEnd     int // of the step that is being sent
}

func newReply(s worker.Shape, writer wire.ReplyWriter, body *wire.Request, request *engine.Request) *reply {
	r := &reply{Shape: s, writer: writer, streamed: body.Stream, prompt: request.Prompt, cached: &request.Cached, prefix: request.Prefix}
	if s.CallFrom < s.Length {
		r.call = wire.ToolCall{ID: "call_" + rand.Text(), Name: body.Conversation.Tools[0].Name}
	}
	return r
}

// next returns the next count tokens, which the engine has generated. The result is valid until the next call.
func (r *reply) next(count int) *wire.Output {
	out := &r.output
	out.Reasoning, out.Text, out.IDs, r.call.Arguments = out.Reasoning[:0], out.Text[:0], out.IDs[:0], r.call.Arguments[:0]
	for range count {
		token := r.prefix.Generate()
		out.IDs = append(out.IDs, token)
		switch {
		case r.sent < r.TextFrom:
			out.Reasoning = worker.AppendWord(out.Reasoning, token)
		case r.sent < r.CallFrom:
			out.Text = worker.AppendWord(out.Text, token)
		default:
			out.Call = &r.call
			r.call.Arguments = worker.AppendArgument(r.call.Arguments, token, r.sent == r.CallFrom, r.sent+1 == r.Length)
		}
		r.sent++
	}
	out.Usage = wire.Usage{Prompt: r.prompt, Completion: r.sent, Cached: *r.cached, Reasoning: min(r.sent, r.TextFrom)}
	switch {
	case r.sent < r.Length:
	case r.Length == r.Limit:
		out.FinishReason = wire.FinishLength
	case r.CallFrom < r.Length:
		out.FinishReason = wire.FinishToolCalls
	default:
		out.FinishReason = wire.FinishStop
	}
	return out
}

// noteStep notes that one step gave the tokens from one position to another.
func (r *reply) noteStep(from, to int) {
	if to-from > 1 {
		r.stepLengths[from] = uint8(to - from)
	}
}

// nextEvent returns the tokens of the next step. Those that cross into another part of the reply get an event of their own.
func (r *reply) nextEvent() *wire.Output {
	if r.stepLengths != nil {
		r.stepEnd = max(r.stepEnd, r.sent+int(r.stepLengths[r.sent]))
	}
	end := max(r.stepEnd, r.sent+1)
	for _, part := range [...]int{r.TextFrom, r.CallFrom} {
		if r.sent < part {
			end = min(end, part)
		}
	}
	return r.next(end - r.sent)
}

// writeTokens writes an event for each step, up to generated tokens.
func (r *reply) writeTokens(w io.Writer, generated int) error {
	for r.sent < generated {
		events := r.events[:0]
		for r.sent < generated && len(events) < maxBatch {
			events = r.writer.AppendEvents(events, r.nextEvent())
		}
		if cap(events) <= maxBatch {
			r.events = events
		}
		if _, err := w.Write(events); err != nil {
			return err
		}
	}
	return nil
}

// whole returns the unstreamed answer to a request that has finished.
func (r *reply) whole(transfer []byte) []byte {
	out := r.next(r.Length)
	out.Transfer = transfer
	return r.writer.Whole(out)
}
