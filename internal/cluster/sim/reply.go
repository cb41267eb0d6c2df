package sim

import (
	"io"

	"github.com/turnload/turnload/internal/cluster/engine"
	"github.com/turnload/turnload/internal/wire"
)

// maxBatch bounds the bytes that a reply gathers for one write, and keeps after it.
const maxBatch = 16 << 10

// A reply makes the words of one request's answer, for its API's writer.
type reply struct {
	writer   wire.ReplyWriter
	streamed bool
	request  *engine.Request
	cached   *int // the hit to report

	prefix engine.Prefix
	sent   int
	output wire.Output
	events []byte
}

// next returns the next count tokens, which the engine has generated. The result is valid until the next call.
func (r *reply) next(count int) *wire.Output {
	out := &r.output
	out.Text, out.IDs = out.Text[:0], out.IDs[:0]
	for range count {
		token := r.prefix.Generate()
		out.Text, out.IDs = appendWord(out.Text, token), append(out.IDs, token)
	}
	r.sent += count
	out.Usage = wire.Usage{Prompt: r.request.Prompt, Completion: r.sent, Cached: *r.cached}
	if r.sent == r.request.MaxTokens {
		out.FinishReason = wire.FinishLength
	}
	return out
}

// writeTokens writes an event for each token up to generated.
func (r *reply) writeTokens(w io.Writer, generated int) error {
	for r.sent < generated {
		events := r.events[:0]
		for r.sent < generated && len(events) < maxBatch {
			events = r.writer.AppendEvents(events, r.next(1))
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
	out := r.next(r.request.MaxTokens)
	out.Transfer = transfer
	return r.writer.Whole(out)
}
