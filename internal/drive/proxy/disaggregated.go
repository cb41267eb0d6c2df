package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/sse"
	"github.com/turnload/turnload/internal/wire/transport"
)

const nixlPrefill = `{"do_remote_decode":true,"do_remote_prefill":false,` +
	`"remote_engine_id":null,"remote_block_ids":null,"remote_host":null,"remote_port":null}`

// sendNIXL runs the prefill, and then gives the decode worker the parameters that it returned.
func (r *request) sendNIXL(body *wire.Request) (*transport.Response, error) {
	ctx := r.call.Context()
	transfer, refusal, err := r.sendPrefill(ctx, r.prefillLeg(body, []byte(nixlPrefill)))
	if refusal != nil || err != nil {
		return refusal, err
	}
	if transfer == nil {
		r.noTransferNotice.Do(func() {
			r.notify(fmt.Sprintf("%s answered without %s, so decode workers compute such prompts again; "+
				"check its --kv-transfer-config, and the proxy's --connector", r.front(), wire.TransferField))
		})
	}
	return r.sendDecode(ctx, body.Rewrite(wire.Field{Name: wire.TransferField, Value: transfer}))
}

// prefillLeg asks for one token, unstreamed and uncompressed. It always sets a
// limit, without which a conversation would be answered in full.
func (r *request) prefillLeg(body *wire.Request, transfer []byte) transport.Request {
	one, limit := []byte("1"), "max_tokens"
	if r.api.Name() == "responses" {
		limit = "max_output_tokens"
	}
	changes := []wire.Field{
		{Name: "stream", Value: []byte("false")},
		{Name: "stream_options"},
		{Name: limit, Value: one},
		{Name: wire.TransferField, Value: transfer},
	}
	for _, name := range []string{"max_completion_tokens", "min_tokens"} {
		if body.Has(name) {
			changes = append(changes, wire.Field{Name: name, Value: one})
		}
	}
	return withHeader(r.withBody(body.Rewrite(changes...)), "Accept-Encoding", "")
}

// sendPrefill runs the prefill leg, and returns the kv_transfer_params of its
// answer, if any. An answer with an error status is returned unread, for the client.
func (r *request) sendPrefill(ctx context.Context, leg transport.Request) (transfer []byte, refusal *transport.Response, err error) {
	answer, err := r.generate(ctx, r.front(), r.assignment.Row.ChosenRank, leg)
	if err != nil || answer.Status() != http.StatusOK {
		return nil, answer, err
	}
	defer answer.Close()
	var event wire.Event
	text, err := io.ReadAll(reservingReader{io.LimitReader(answer, int64(sse.Limit(leg.Body.Len()))), r.call})
	if err == nil {
		transfer, err = wire.TransferParams(text)
	}
	if err == nil {
		err = r.decoder.Decode(r.api, text, &event)
	}
	if event.Error != "" {
		err = errors.New(event.Error)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the prefill failed on %s: %w", r.front(), err)
	}

	r.front().failures.Store(0)
	r.router.PrefillDone(r.assignment, time.Now())
	if event.Usage.Cached != wire.Unreported {
		r.assignment.Row.PrefillCachedTokens = new(event.Usage.Cached)
	}
	return transfer, nil, nil
}

// A reservingReader counts what it reads against the memory of all bodies.
type reservingReader struct {
	source io.Reader
	call   *serve.Call
}

func (r reservingReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	if !r.call.Reserve(n) {
		return 0, serve.ErrBodyMemoryFull
	}
	return n, err
}

// sendDecode runs the decode leg on the first worker that can be reached.
func (r *request) sendDecode(ctx context.Context, body []byte) (*transport.Response, error) {
	leg := withHeader(r.withBody(body), wire.HeaderRank, "") // a client's is for the prefill
	for tries := 1; ; tries++ {
		answer, err := r.generate(ctx, r.last(), r.assignment.Row.DecodeRank, leg)
		if !unreachable(ctx, err) || tries == len(r.workers()) || r.router.ReplaceDecode(r.assignment, time.Now()) != nil {
			return answer, err
		}
	}
}
