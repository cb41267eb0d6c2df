package client

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/transport"
)

func (c *Client) readHeader(resp *transport.Response, r *Result) {
	value := func(name string) string { return c.secrets.Clean(string(resp.Header.Peek(name))) }
	r.HTTPStatus = resp.Status()
	r.RequestID = value(wire.HeaderRequestID)
	r.Worker = value(cmp.Or(c.config.WorkerHeader, wire.HeaderRoutedInstance))
	r.Decision = value(wire.HeaderPolicyDecision)
	r.Retry = readRetryHint(resp.Header.Peek, resp.ReadAt())
	if rank, err := strconv.Atoi(value(wire.HeaderRoutedRank)); err == nil && rank >= 0 {
		r.Rank = &rank
	}
	if c.config.EchoHeader != "" {
		if echo := string(resp.Header.Peek(c.config.EchoHeader)); isHeaderValue(echo) {
			r.Echo = echo
		}
	}
}

// readIDs takes the ids of the reply and of its workers from an event. The workers are
// ignored if a header has named one, or --worker-header is set.
func (s *stream) readIDs(e *wire.Event) {
	r, clean := &s.result, s.client.secrets.Clean
	if len(e.ID)+len(e.Decode.ID) == 0 {
		return
	}
	named := r.Worker != "" || s.client.config.WorkerHeader != ""
	if len(e.ID) > 0 && !s.sawID {
		s.sawID = true
		id := string(e.ID)
		if !strings.Contains(id, s.request.RequestID) {
			r.ResponseID = clean(id)
		}
		if prefill, decode, found := disaggregatedAddresses(r.ResponseID); found && !named {
			r.Worker, r.DecodeWorker = "http://"+prefill, "http://"+decode
		}
	}
	if named || len(e.Decode.ID) == 0 {
		return
	}
	r.Worker, r.Rank = clean(string(e.Decode.ID)), reported(e.Decode.Rank)
	if len(e.Prefill.ID) > 0 && !bytes.Equal(e.Prefill.ID, e.Decode.ID) {
		r.DecodeWorker, r.DecodeRank = r.Worker, r.Rank
		r.Worker, r.Rank = clean(string(e.Prefill.ID)), reported(e.Prefill.Rank)
	}
}

// disaggregatedAddresses reads the id that vllm-router gives a request in a disaggregated
// cluster: ___prefill_addr_HOST:PORT___decode_addr_HOST:PORT_UUID.
func disaggregatedAddresses(id string) (prefill, decode string, found bool) {
	_, rest, _ := strings.Cut(id, "___prefill_addr_")
	prefill, rest, _ = strings.Cut(rest, "___decode_addr_")
	end := strings.LastIndexByte(rest, '_')
	return prefill, rest[:max(0, end)], end > 0
}
