package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	// defaultTransferTime is how long vLLM's decode worker waits for a prefill.
	defaultTransferTime = 8 * time.Minute
	// pullTime is what a decode worker gets, after the prefill, to take the request in and ask for its blocks.
	pullTime = time.Second
	// exitTime is how long a proxy that has cut its clients waits for their prefills. A run gives its own proxy 10 s.
	exitTime = 8 * time.Second
)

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

type mooncakeEngine struct {
	ID string `json:"engine_id"`
}

// mooncakeEngines asks a prefill worker's bootstrap server for the engine of each rank.
func (w *worker) mooncakeEngines(ctx context.Context) (engines map[int]mooncakeEngine, err error) {
	status, body, err := fetch(ctx, w.bootstrap, transport.Request{Route: "/query"}, checkTimeout)
	if err == nil && (status != http.StatusOK || json.Unmarshal(body, &engines) != nil || len(engines) == 0) {
		err = errors.New("it lists no engines")
	}
	if err != nil {
		return nil, fmt.Errorf("its bootstrap server %s (see --bootstrap-port): %w", w.bootstrap.Endpoint(), err)
	}
	return engines, nil
}

// A legResult is how the prefill or the decode half of a request was answered.
type legResult struct {
	answer *transport.Response // nil for a prefill that succeeded
	err    error
}

func (l legResult) failed() bool {
	return l.err != nil || (l.answer != nil && l.answer.Status() != http.StatusOK)
}

// transferContext returns a context that ends with the client's, but not before the transfer has had its time.
//
// vLLM's prefill worker tells nobody of a request that it aborts, so the decode
// worker would hold that request's blocks until its own timeout. A prefill that runs to its end frees both.
func (r *request) transferContext() (ctx context.Context, prefillOver func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.call.Context()))
	pulled := make(chan struct{})
	context.AfterFunc(r.call.Context(), func() {
		defer cancel()
		select {
		case <-pulled:
		case <-r.exiting:
		case <-time.After(r.config.transferTime):
		}
	})
	return ctx, func() { time.AfterFunc(pullTime, func() { close(pulled) }) }
}

// sendMooncake runs both legs at once. The first to fail answers the client and
// cancels the other, which would wait for it in vain.
func (r *request) sendMooncake(body *wire.Request) (*transport.Response, error) {
	rank, engineID, _ := r.front().rank(r.assignment.Row.ChosenRank) // a worker that is up has its engines known
	r.assignment.Row.PrefillRank = &rank

	var prefill, decode legResult
	var firstFailure atomic.Pointer[legResult]
	ctx, prefillOver := r.transferContext()
	prefillCtx, cancelPrefill := context.WithCancel(ctx)
	decodeCtx, cancelDecode := context.WithCancel(ctx)
	settle := func(l *legResult, cancelOther func()) {
		if l.failed() && firstFailure.CompareAndSwap(nil, l) {
			cancelOther()
		}
	}

	var decoding sync.WaitGroup
	offer := mooncakeTransfer{RemoteDecode: true, TransferID: "xfer-" + r.id}
	pull := mooncakeTransfer{RemotePrefill: true, TransferID: offer.TransferID, Bootstrap: r.front().bootstrap.Endpoint().String(), EngineID: engineID}
	prefillRequest := r.prefillLeg(body, offer.json())
	// Starting here keeps a decode worker from being pointed at a prefill worker that is down.
	prefillRequest.OnSent = sync.OnceFunc(func() {
		decoding.Go(func() {
			decode.answer, decode.err = r.sendDecode(decodeCtx, body.Rewrite(wire.Field{Name: wire.TransferField, Value: pull.json()}))
			settle(&decode, cancelPrefill)
		})
	})
	_, prefill.answer, prefill.err = r.sendPrefill(prefillCtx, prefillRequest)
	prefillOver()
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
