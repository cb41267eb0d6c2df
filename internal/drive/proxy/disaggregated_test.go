package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
)

const (
	transferred = `{"do_remote_prefill":true, "remote_block_ids":[[1,2]],"remote_engine_id":"e","big":18446744073709551615}`
	clientBody  = `{"prompt":[1,2,3],"stream":true,"stream_options":{"include_usage":true},` +
		`"max_tokens":9,"max_completion_tokens":9,"min_tokens":9,"seed":7}`
	// What is left of clientBody for each leg, open for its kv_transfer_params.
	prefillLeg = `{"prompt":[1,2,3],"stream":false,"max_tokens":1,"max_completion_tokens":1,"min_tokens":1,"seed":7,"kv_transfer_params":`
	decodeLeg  = `{"prompt":[1,2,3],"stream":true,"stream_options":{"include_usage":true},` +
		`"max_tokens":9,"max_completion_tokens":9,"min_tokens":9,"seed":7,"kv_transfer_params":`
)

func answerPrefill(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintf(w, `{"choices":[{"text":"a"}],"usage":{"prompt_tokens_details":{"cached_tokens":2}},"kv_transfer_params":%s}`, transferred)
}

func refuseAsTooLong(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "too long", http.StatusBadRequest)
}

func waitInVain(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func bootstrap(t testing.TB, engines string) int {
	return newWorker(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, engines) }).port()
}

// disaggregated returns the Config of a disaggregated cluster whose prefill workers have one rank.
func disaggregated(t testing.TB, connector route.Connector, prefill []*testWorker, decode ...*testWorker) Config {
	config := DefaultConfig()
	config.Prefill, config.Decode = endpoints(prefill...), endpoints(decode...)
	config.Connector, config.transferTime = connector, time.Millisecond
	config.BootstrapPorts = []int{bootstrap(t, `{"0":{"engine_id":"e0"}}`)}
	return config
}

func sameJSON(t *testing.T, got, want string) {
	t.Helper()
	var a, b any
	if json.Unmarshal([]byte(got), &a) != nil || json.Unmarshal([]byte(want), &b) != nil || !reflect.DeepEqual(a, b) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestNIXL(t *testing.T) {
	script, steps := stepped()
	prefill, decode := newWorker(t, answerPrefill), newWorker(t, script)
	p := start(t, disaggregated(t, route.NIXL, []*testWorker{prefill}, decode))
	response := p.open(clientBody, wire.HeaderRequestID, "id")
	equal(t, "prefill load while decoding", p.workers()[0].Load, schema.Load{})
	equal(t, "decode load", p.workers()[1].Load, schema.Load{NumRequests: 1, OngoingTokens: 3})
	steps <- tokenEvent + doneEvent
	close(steps)
	equal(t, "stream", readAll(t, response), tokenEvent+doneEvent)
	equal(t, "worker named", response.Header.Get(wire.HeaderRoutedInstance), prefill.url())

	sameJSON(t, prefill.requests()[0].body, prefillLeg+`{"do_remote_decode":true,"do_remote_prefill":false,
		"remote_engine_id":null,"remote_block_ids":null,"remote_host":null,"remote_port":null}}`)
	equal(t, "decode body", decode.requests()[0].body, decodeLeg+transferred+"}")
	for _, w := range []*testWorker{prefill, decode} {
		equal(t, "request id", w.requests()[0].header.Get(wire.HeaderRequestID), "id")
	}
	_, rows := p.get("/breakdown")
	contains(t, rows, fmt.Sprintf(`"prefill_idx":0,"prefill_url":%q,"decode_idx":1,"decode_url":%q,"prefill_cached_tokens":2`,
		prefill.url(), decode.url()))
}

func TestPrefillWithoutTransferIsReported(t *testing.T) {
	prefill := newWorker(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"kv_transfer_params":null}`) })
	decode := newWorker(t, answerAtOnce)
	notices := make(chan string, 2)
	config := disaggregated(t, route.NIXL, []*testWorker{prefill}, decode)
	config.Notify = func(message string) { notices <- message }
	p := start(t, config)
	p.routed("", `{"prompt":"hi"}`)
	p.routed("", `{"prompt":"hi"}`)
	contains(t, prefill.requests()[0].body, `{"prompt":"hi","stream":false,"max_tokens":1,"kv_transfer_params"`)
	equal(t, "decode body", decode.requests()[0].body, `{"prompt":"hi"}`)
	equal(t, "notices", len(notices), 1)
	equal(t, "cached tokens", p.rows()[0].PrefillCachedTokens, nil)
}

func TestMooncakeRunsBothLegsAtOnceOverEveryRank(t *testing.T) {
	decodeStarted := make(chan struct{}, 1)
	prefill := newWorker(t, func(w http.ResponseWriter, r *http.Request) {
		<-decodeStarted
		answerPrefill(w, r)
	})
	decode := newWorker(t, func(w http.ResponseWriter, r *http.Request) {
		decodeStarted <- struct{}{}
		answerAtOnce(w, r)
	})
	config := disaggregated(t, route.Mooncake, []*testWorker{prefill}, decode)
	config.BootstrapPorts = []int{bootstrap(t, `{"1":{"engine_id":"e1","worker_addr":{}},"0":{"engine_id":"e0"}}`)}
	p := start(t, config)
	for i, rank := range []int{0, 1, 0} {
		_, stream := p.post(clientBody, wire.HeaderRequestID, "id")
		equal(t, "stream", stream, tokenEvent+doneEvent)
		sameJSON(t, prefill.requests()[i].body, prefillLeg+`{"do_remote_decode":true,"do_remote_prefill":false,"transfer_id":"xfer-id"}}`)
		sameJSON(t, decode.requests()[i].body, decodeLeg+fmt.Sprintf(`{"do_remote_decode":false,"do_remote_prefill":true,
			"transfer_id":"xfer-id","remote_bootstrap_addr":"http://127.0.0.1:%d","remote_engine_id":"e%d"}}`, config.BootstrapPorts[0], rank))
		equal(t, "prefill rank", prefill.requests()[i].header.Get(wire.HeaderRank), fmt.Sprint(rank))
		equal(t, "decode rank", decode.requests()[i].header.Get(wire.HeaderRank), "")
		equal(t, "the row's rank", *p.rows()[i].PrefillRank, rank)
		equal(t, "cached tokens", *p.rows()[i].PrefillCachedTokens, 2)
	}
}

func TestMooncakeWaitsForEnginesAndFollowsARestart(t *testing.T) {
	testenv.Long(t)
	var generation atomic.Int32
	registry := newWorker(t, func(w http.ResponseWriter, _ *http.Request) {
		if n := generation.Load(); n > 0 {
			fmt.Fprintf(w, `{"0":{"engine_id":"run%d"}}`, n)
		}
	})
	decode := newWorker(t, answerAtOnce)
	config := disaggregated(t, route.Mooncake, []*testWorker{newWorker(t, answerPrefill)}, decode)
	config.BootstrapPorts = []int{registry.port()}
	p := start(t, config)
	_, body := p.post(clientBody)
	contains(t, body, "--bootstrap-port")

	for range 2 {
		want := fmt.Sprintf("run%d", generation.Add(1))
		testenv.Eventually(t, "engine "+want, func() bool {
			p.post(clientBody)
			var sent struct {
				Transfer mooncakeTransfer `json:"kv_transfer_params"`
			}
			all := decode.requests()
			return len(all) > 0 && json.Unmarshal([]byte(all[len(all)-1].body), &sent) == nil && sent.Transfer.EngineID == want
		})
	}
}

func TestFailedLegFailsTheRequest(t *testing.T) {
	signIn := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }
	for _, c := range []struct {
		connector       route.Connector
		prefill, decode script
		status          int
		want            string
	}{
		{route.NIXL, refuseAsTooLong, answerAtOnce, 400, "too long"},
		{route.NIXL, hangUp, answerAtOnce, 502, "without an answer"},
		{route.NIXL, signIn, answerAtOnce, 502, "the prefill failed"},
		{route.NIXL, answerPrefill, refuseAsTooLong, 400, "too long"},
		{route.Mooncake, refuseAsTooLong, waitInVain, 400, "too long"},
		{route.Mooncake, refuseAsTooLong, answerAtOnce, 400, "too long"},
		{route.Mooncake, hangUp, waitInVain, 502, "without an answer"},
		{route.Mooncake, waitInVain, refuseAsTooLong, 400, "too long"},
	} {
		p := start(t, disaggregated(t, c.connector, []*testWorker{newWorker(t, c.prefill)}, newWorker(t, c.decode)))
		response, body := p.post(clientBody)
		equal(t, "status", response.StatusCode, c.status)
		contains(t, body, c.want)
		equal(t, "outcome", p.awaitRow().Outcome, schema.Failed)
	}
}

func TestPrefillRouting(t *testing.T) {
	// The MD5 of "a" is 1 modulo 3, and that of "d" is 0.
	for routing, want := range map[route.SideRouting]string{route.InTurn: "03 14 23 04 13 24 ", route.BySession: "13 14 03 04 13 04 "} {
		prefill := []*testWorker{newWorker(t, answerPrefill), newWorker(t, answerPrefill), newWorker(t, answerPrefill)}
		config := disaggregated(t, route.NIXL, prefill, newWorker(t, answerAtOnce), newWorker(t, answerAtOnce))
		config.PrefillRouting = routing
		p := start(t, config)
		got := ""
		for i, session := range []string{"a", "a", "d", "", "", "d"} {
			p.routed(session, clientBody)
			got += fmt.Sprintf("%d%d ", p.rows()[i].PrefillIndex, p.rows()[i].DecodeIndex)
		}
		equal(t, "workers under "+string(routing), got, want)
	}
}

func TestTheStateHasABlockSizeIfEitherSideReadsTheShadowCache(t *testing.T) {
	for sides, want := range map[[2]route.SideRouting]int{{"session", "rr"}: 0, {"unified", "rr"}: 512, {"rr", "lmetric"}: 512} {
		config := disaggregated(t, route.NIXL, []*testWorker{newWorker(t, answerPrefill)}, newWorker(t, answerAtOnce))
		config.PrefillRouting, config.DecodeRouting = sides[0], sides[1]
		equal(t, fmt.Sprint("the block under ", sides), getJSON[State](start(t, config), StateRoute).BlockSize, want)
	}
}

func TestDisaggregatedClusterPassesOverRefusingWorkers(t *testing.T) {
	for _, connector := range []route.Connector{route.NIXL, route.Mooncake} {
		prefill := []*testWorker{newWorker(t, answerPrefill), newWorker(t, answerPrefill)}
		decode := []*testWorker{newWorker(t, answerAtOnce), newWorker(t, answerAtOnce)}
		config := disaggregated(t, connector, prefill, decode...)
		config.PrefillRouting = route.BySession
		p := start(t, config)
		p.get("/health") // the ranks have been read
		prefill[0].stop()
		decode[1].stop()
		for _, session := range []string{"a", "b", "c", "d", "e", ""} {
			equal(t, "prefill worker", p.routed(session, clientBody), prefill[1].url())
		}
		equal(t, "legs sent", [2]int{len(prefill[1].requests()), len(decode[0].requests())}, [2]int{6, 6})
	}
}

func TestPrefillLegHasEachAPIsOwnLimit(t *testing.T) {
	prefill, decode := newWorker(t, answerPrefill), newWorker(t, answerAtOnce)
	p := start(t, disaggregated(t, route.NIXL, []*testWorker{prefill}, decode))
	p.ask("POST", "/v1/responses", `{"input":"hi","max_output_tokens":9}`, "Accept-Encoding", "gzip")
	p.ask("POST", "/v1/messages", `{"messages":[{"role":"user","content":"hi"}],"max_tokens":9}`)
	contains(t, prefill.requests()[0].body, `{"input":"hi","stream":false,"max_output_tokens":1,"kv_transfer_params"`)
	contains(t, prefill.requests()[1].body, `}],"stream":false,"max_tokens":1,"kv_transfer_params"`)
	contains(t, decode.requests()[0].body, `"max_output_tokens":9,"kv_transfer_params":`+transferred)
	equal(t, "encodings that the prefill may use", prefill.requests()[0].header.Get("Accept-Encoding"), "")
}

func TestMooncakePrefillOutlivesItsClient(t *testing.T) {
	testenv.Long(t)
	ctx, leave := context.WithCancel(t.Context())
	prefillCut, decodeCut := make(chan bool), make(chan struct{})
	prefill := newWorker(t, func(w http.ResponseWriter, r *http.Request) {
		<-ctx.Done()
		select {
		case <-r.Context().Done():
		case <-decodeCut:
		case <-time.After(100 * time.Millisecond):
			prefillCut <- false
			answerPrefill(w, r)
			return
		}
		prefillCut <- true
	})
	decode := newWorker(t, func(w http.ResponseWriter, r *http.Request) {
		leave()
		waitInVain(w, r)
		close(decodeCut)
	})
	config := disaggregated(t, route.Mooncake, []*testWorker{prefill}, decode)
	config.transferTime = time.Hour
	p := start(t, config)
	if response, err := p.try(ctx, clientBody); err == nil {
		response.Body.Close()
	}
	equal(t, "a leg was cut before the prefill's end", <-prefillCut, false)
	<-decodeCut
	equal(t, "outcome", p.awaitRow().Outcome, schema.Abandoned)
}
