package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/transport"
)

const headerRank = "X-data-parallel-rank"

// An engine is one data-parallel rank of a prefill worker.
type engine struct {
	rank int
	id   string
}

type mooncakeTransfer struct {
	RemoteDecode  bool   `json:"do_remote_decode"`
	RemotePrefill bool   `json:"do_remote_prefill"`
	TransferID    string `json:"transfer_id"`
	Bootstrap     string `json:"remote_bootstrap_addr,omitempty"`
	EngineID      string `json:"remote_engine_id,omitempty"`
}

func (t mooncakeTransfer) json() []byte {
	text, _ := json.Marshal(t) // strings and booleans always marshal
	return text
}

// bootstrapPool connects to a prefill worker's bootstrap server, which never has TLS.
func bootstrapPool(worker transport.Endpoint, port int) *transport.Pool {
	return transport.NewPool(transport.Endpoint{Host: net.JoinHostPort(worker.Hostname(), strconv.Itoa(port))}, nil)
}

// readRanks asks a prefill worker's bootstrap server for its engines.
func (c *cluster) readRanks(ctx context.Context, w *worker) error {
	var engines map[int]struct {
		ID string `json:"engine_id"`
	}
	status, body, err := fetch(ctx, w.bootstrap, "/query")
	if err == nil && (status != http.StatusOK || json.Unmarshal(body, &engines) != nil || len(engines) == 0) {
		err = errors.New("it lists no engines")
	}
	if err != nil {
		return fmt.Errorf("its bootstrap server %s (see --bootstrap-port): %w", w.bootstrap.Endpoint(), err)
	}
	var listed []engine
	for _, rank := range slices.Sorted(maps.Keys(engines)) {
		listed = append(listed, engine{rank, engines[rank].ID})
	}
	w.engines.Store(&listed)
	c.router.SetRanks(w.index, len(listed))
	return nil
}

// A leg is how the prefill or the decode half of a request was answered.
type leg struct {
	answer *transport.Response // nil for a prefill that succeeded
	err    error
}

func (l leg) failed() bool {
	return l.err != nil || (l.answer != nil && l.answer.Status() != http.StatusOK)
}

// sendMooncake runs both legs at once. The first to fail answers the client and
// cancels the other, which would wait for it in vain.
func (r *request) sendMooncake(body *wire.Request) (*transport.Response, error) {
	engines := *r.front().engines.Load()
	chosen := engines[r.booking.Rank%len(engines)]
	r.booking.Row.PrefillRank = &chosen.rank

	var prefill, decode leg
	var firstFailure atomic.Pointer[leg]
	prefillCtx, cancelPrefill := context.WithCancel(r.call.Context())
	decodeCtx, cancelDecode := context.WithCancel(r.call.Context())
	settle := func(l *leg, cancelOther func()) {
		if l.failed() && firstFailure.CompareAndSwap(nil, l) {
			cancelOther()
		}
	}

	var decoding sync.WaitGroup
	prefillRequest := r.mooncakePrefill(body, chosen)
	// Starting here keeps a decode worker from being pointed at a prefill worker that is down.
	prefillRequest.Sent = sync.OnceFunc(func() {
		decoding.Go(func() {
			decode.answer, decode.err = r.sendDecode(decodeCtx, r.mooncakeDecode(body, chosen))
			settle(&decode, cancelPrefill)
		})
	})
	_, prefill.answer, prefill.err = r.sendPrefill(prefillCtx, prefillRequest)
	settle(&prefill, cancelDecode)
	decoding.Wait()

	kept, dropped := decode, prefill
	if firstFailure.Load() == &prefill {
		kept, dropped = prefill, decode
	}
	if dropped.answer != nil {
		dropped.answer.Close()
	}
	return kept.answer, kept.err
}

func (r *request) transferID() string { return "xfer-" + r.id }

func (r *request) mooncakePrefill(body *wire.Request, chosen engine) transport.Request {
	request := r.withBody(prefillBody(body, mooncakeTransfer{RemoteDecode: true, TransferID: r.transferID()}.json()))
	request.Headers = append(slices.Clip(request.Headers), transport.Header{Name: headerRank, Value: strconv.Itoa(chosen.rank)})
	return request
}

func (r *request) mooncakeDecode(body *wire.Request, chosen engine) []byte {
	transfer := mooncakeTransfer{
		RemotePrefill: true,
		TransferID:    r.transferID(),
		Bootstrap:     r.front().bootstrap.Endpoint().String(),
		EngineID:      chosen.id,
	}
	return body.Rewrite(wire.Field{Name: wire.TransferField, Value: transfer.json()})
}
