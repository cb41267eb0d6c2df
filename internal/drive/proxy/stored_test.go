package proxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/testing/testenv"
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
	for _, policy := range []route.PolicyName{route.RoundRobin, route.LoadOnly, route.Unified, route.WorkingSet} {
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
		x.add(long, fmt.Sprint(i))
	}
	equal(t, "blocks in all, of the first and of the last", [3]int{x.totalBlocks, len(x.find("0").history.blocks), len(x.find("9").history.blocks)},
		[3]int{maxStoredBlocks, 0, maxStoredBlocks / 4})
	for i := range maxStored {
		x.add(storedHistory{history: history{prefix: prefix{blocks: []uint64{1}}}}, fmt.Sprint("short", i))
	}
	equal(t, "the last long one is forgotten", x.find("9") == nil && x.totalBlocks == maxStored, true)
}

func TestTheTurnsOfAStoredSessionShareTheirBlocks(t *testing.T) {
	p := start(t, over(route.WorkingSet, storingWorker(t, "a"), storingWorker(t, "b")))
	follow := func(id, members string) string {
		return p.respond(http.MethodPost, openai.RouteResponses, turn(members+`"previous_response_id":"`+id+`",`))
	}
	ids := []string{p.respond(http.MethodPost, openai.RouteResponses, turn(""))}
	for i := range 20 {
		ids = append(ids, follow(ids[i], fmt.Sprintf(`"stream":%v,`, i%2 == 0)))
	}
	last := p.proxy.stored.find(ids[20]) // its lock orders the next reading
	if kept, own := p.proxy.stored.totalBlocks, len(last.history.blocks); kept > 2*own {
		t.Errorf("%d blocks are kept for a session of %d", kept, own)
	}

	// A fork from an early turn hits, and costs neither branch its history.
	fork := follow(ids[1], "")
	follow(ids[20], "")
	follow(fork, "")
	testenv.Eventually(t, "the rows", func() bool { return len(p.rows()) == 24 })
	for _, row := range p.rows()[21:] {
		if uncached := row.InputLength - row.CacheHit; uncached > 2048+2*64 { // the last reply and the input
			t.Errorf("%d of %d tokens miss", uncached, row.InputLength)
		}
	}
}

func TestRequestWithTooManyPartsIsRoutedByItsSize(t *testing.T) {
	worker := newWorker(t, answerAtOnce)
	p := start(t, over(route.Unified, worker))
	body := `{"messages":[` + strings.Repeat(`{"role":"user"},`, wire.MaxValues) + `{"role":"user"}]}`
	p.respond(http.MethodPost, openai.RouteChat, body)
	equal(t, "the body came whole", worker.requests()[0].body == body, true)
	equal(t, "length", p.awaitRow().InputLength, len(body)/route.BytesPerToken)
}
