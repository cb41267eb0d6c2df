package proxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
)

// storingWorker answers with 1,024 tokens, and with a 404 to a request that names what it has not stored.
func storingWorker(t *testing.T, name string) *testWorker {
	var worker *testWorker
	var stored sync.Map
	worker = newWorker(t, func(w http.ResponseWriter, r *http.Request) {
		requests := worker.requests()
		var body struct {
			Previous     string `json:"previous_response_id"`
			Conversation string
			Stream       bool
		}
		_ = json.Unmarshal([]byte(requests[len(requests)-1].body), &body) // not every request has one
		named := body.Previous + body.Conversation + r.URL.Query().Get("needs")
		if _, has := stored.Load(named); named != "" && !has {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		id, text := fmt.Sprint(name, len(requests)), strings.Repeat("x", 4096)
		stored.Store(id, true)
		if !body.Stream {
			fmt.Fprintf(w, `{"id":%q,"status":"completed","output":[{"content":%q}]}`, id, text)
			return
		}
		emit(w, fmt.Sprintf(`data: {"type":"response.created","response":{"id":%q}}`+"\n\n", id),
			fmt.Sprintf(`data: {"type":"response.output_text.delta","delta":%q}`+"\n\n", text),
			fmt.Sprintf(`data: {"type":"response.completed","response":{"id":%q,"status":"completed"}}`+"\n\n", id))
	})
	return worker
}

// respond returns the id in the answer to a request that must succeed.
func (p *testProxy) respond(method, target, body string, header ...string) (id string) {
	p.t.Helper()
	response, text := p.ask(method, target, body, header...)
	equal(p.t, "status of "+target, response.StatusCode, http.StatusOK)
	_, id, _ = strings.Cut(text, `"id":"`)
	id, _, _ = strings.Cut(id, `"`)
	return id
}

func turn(members string) string {
	return fmt.Sprintf(`{%s"instructions":%q,"input":%q}`, members, strings.Repeat("i", 4088), strings.Repeat("u", 4088))
}

func TestFollowUpsGoToTheWorkerThatStoredTheirHistory(t *testing.T) {
	for _, policy := range []route.PolicyName{route.RoundRobin, route.LoadOnly, route.Unified} {
		p := start(t, over(policy, storingWorker(t, "a"), storingWorker(t, "b"), storingWorker(t, "c")))
		p.respond(http.MethodPost, openai.RouteResponses, `{"input":"another's"}`)
		id := p.respond(http.MethodPost, openai.RouteResponses, turn(`"stream":true,`), wire.HeaderSessionID, "s")
		id = p.respond(http.MethodPost, openai.RouteResponses, turn(`"previous_response_id":"`+id+`",`))
		p.respond(http.MethodGet, openai.RouteResponses+"/"+id+"?needs="+id, "")
		p.respond(http.MethodPost, openai.RouteResponses+"/compact", turn(`"previous_response_id":"`+id+`",`))
		p.respond(http.MethodPost, openai.RouteResponses, `{"previous_response_id":"`+id+`","instructions":"other"}`)

		var got []string
		for _, row := range p.rows()[2:] {
			got = append(got, fmt.Sprintln(row.Decision, *row.SessionID, row.InputLength, row.CacheHit))
		}
		equal(t, "rows", strings.Join(got, ""), "stored_history s 4098 2048\nstored_history s 6148 4096\nstored_history s 4104 0\n")

		conversation := p.respond(http.MethodPost, "/v1/conversations", "{}")
		for range 2 {
			p.respond(http.MethodPost, "/v1/conversations/"+conversation+"/items?needs="+conversation, "{}")
			p.respond(http.MethodPost, openai.RouteResponses, turn(`"conversation":"`+conversation+`",`))
		}
		equal(t, "length of a conversation's second turn", p.rows()[6].InputLength, 4098)
	}
}

func TestFollowUpInADisaggregatedClusterGoesToItsDecodeWorkerAlone(t *testing.T) {
	prefill, config := storingWorker(t, "p"), DefaultConfig()
	config.Prefill, config.Decode = endpoints(prefill), endpoints(storingWorker(t, "a"), storingWorker(t, "b"))
	p := start(t, config)
	id := p.respond(http.MethodPost, openai.RouteResponses, turn(""))
	for range 2 {
		id = p.respond(http.MethodPost, openai.RouteResponses, turn(`"previous_response_id":"`+id+`",`))
	}
	equal(t, "the last id, and prefills", fmt.Sprint(id, " ", len(prefill.requests())), "a3 1")
}

func TestFollowUpGoesElsewhereIfItsWorkerIsDown(t *testing.T) {
	first := storingWorker(t, "a")
	p := start(t, over(route.RoundRobin, first, storingWorker(t, "b")))
	id := p.respond(http.MethodPost, openai.RouteResponses, turn(""), "Connection", "close")
	first.stop()
	for range 2 { // the first may meet a connection that has only just been closed
		p.ask(http.MethodPost, openai.RouteResponses, turn(`"previous_response_id":"`+id+`",`))
	}
	rows := p.rows()
	equal(t, "status", *rows[len(rows)-1].Status, http.StatusNotFound)
}

func TestStoredIndexForgetsBlocksBeforeWorkers(t *testing.T) {
	x, long := newStoredIndex(), storedHistory{history: history{prefix: prefix{blocks: make([]uint64, maxStoredBlocks/4)}}}
	for i := range 10 {
		x.add(fmt.Sprint(i), long)
	}
	equal(t, "blocks in all, of the first and of the last", [3]int{x.totalBlocks, len(x.find("0").history.blocks), len(x.find("9").history.blocks)},
		[3]int{maxStoredBlocks, 0, maxStoredBlocks / 4})
	for i := range maxStored {
		x.add(fmt.Sprint("short", i), storedHistory{})
	}
	equal(t, "the last long one is forgotten", x.find("9") == nil && x.totalBlocks == 0, true)
}

func TestRequestWithTooManyPartsIsRoutedByItsSize(t *testing.T) {
	worker := newWorker(t, answerAtOnce)
	p := start(t, over(route.Unified, worker))
	body := `{"messages":[` + strings.Repeat(`{"role":"user"},`, wire.MaxValues) + `{"role":"user"}]}`
	p.respond(http.MethodPost, openai.RouteChat, body)
	equal(t, "the body came whole", worker.requests()[0].body == body, true)
	equal(t, "length", p.awaitRow().InputLength, len(body)/route.BytesPerToken)
}
