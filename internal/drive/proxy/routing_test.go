package proxy

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
)

func TestLoggedRowShowsTheStateBeforeItsOwnLoad(t *testing.T) {
	script, steps := stepped()
	busy, idle := newWorker(t, script), newWorker(t, answerAtOnce)
	logged, log := io.Pipe()
	config := over(route.Unified, busy, idle)
	config.Log = log
	p := start(t, config)
	defer logged.Close()

	p.open(completion(0, 1100), wire.HeaderSessionID, "s")
	second := p.open(completion(0, 1600), wire.HeaderSessionID, "s", wire.HeaderRequestID, "second")
	equal(t, "load", p.workers()[0].Load, schema.Load{NumRequests: 2, OngoingTokens: 2700, PendingPrefillTokens: 1100 + 576})
	second.Body.Close()
	defer close(steps)

	line, err := bufio.NewReader(logged).ReadBytes('\n') // with the proxy still running
	var row schema.BreakdownRow
	if err := errors.Join(err, json.Unmarshal(line, &row)); err != nil {
		t.Fatal(err)
	}
	sameJSON(t, string(line), fmt.Sprintf(`{
		"request_id":"second", "session_id":"s", "policy":"unified", "decision":"affinity",
		"chosen_idx":0, "chosen_url":%[1]q, "chosen_score":1676, "input_length":1600, "cache_hit":1024, "cache_ratio":0.64,
		"affinity_idx":0, "avg_num_requests":0.5, "fallback_score":0, "tie_break_used":false,
		"t_decision_unix":%[3]f, "t_first_token_unix":null, "t_done_unix":%[4]f, "outcome":"abandoned", "http_status":200,
		"candidates":[
			{"idx":0, "url":%[1]q, "num_requests":1, "ongoing_tokens":1100, "pending_prefill_tokens":1100,
			 "cached_blocks":2, "cache_hit":1024, "linear_score":76, "lmetric_score":1676},
			{"idx":1, "url":%[2]q, "num_requests":0, "ongoing_tokens":0, "pending_prefill_tokens":0,
			 "cached_blocks":0, "cache_hit":0, "linear_score":0, "lmetric_score":0}]}`,
		busy.url(), idle.url(), row.DecidedAt, row.DoneAt))

	snapshots := getJSON[[]snapshot](p, "/worker_state")
	equal(t, "snapshots, after a look at the latest state", len(snapshots), 2)
	equal(t, "the second's first worker", fmt.Sprint(snapshots[1].Workers[0]), fmt.Sprint(row.Candidates[0]))
}

func TestSessionsUnderEachPolicy(t *testing.T) {
	for policy, want := range map[route.PolicyName]string{
		route.RoundRobin: "012012", route.LoadOnly: "012012",
		route.Sticky: "010101", route.Linear: "010101", route.LMetric: "010101", route.Unified: "010101",
	} {
		p := start(t, over(policy, newWorker(t, answerAtOnce), newWorker(t, answerAtOnce), newWorker(t, answerAtOnce)))
		for turn := range 3 {
			p.routed("a", completion(0, 2000+100*turn))
			p.routed("b", completion(9000, 2000+100*turn))
		}
		got := ""
		for _, row := range p.rows() {
			got += fmt.Sprint(row.ChosenIndex)
		}
		equal(t, "workers under "+string(policy), got, want)
	}
}

func TestChatFindsItsHistory(t *testing.T) {
	p := start(t, over(route.LMetric, newWorker(t, answerAtOnce), newWorker(t, answerAtOnce)))
	first := `{"role":"user","content":"` + strings.Repeat("word ", 1000) + `"}`
	for _, messages := range []string{first, first + `,{"role":"assistant","content":"a"},{"role":"user","content":"b"}`} {
		response, err := http.Post(p.url+openai.RouteChat, "application/json", strings.NewReader(`{"messages":[`+messages+`]}`))
		if err != nil {
			t.Fatal(err)
		}
		readAll(t, response)
	}
	second := p.rows()[1]
	equal(t, "worker", second.ChosenIndex, 0)
	equal(t, "hit", second.CacheHit, 1024)
}

func TestRefusingWorkerIsSkippedAndTakenBack(t *testing.T) {
	flaky, steady := newWorker(t, answerAtOnce), newWorker(t, answerAtOnce)
	notices := make(chan string, 10)
	config := over(route.Sticky, flaky, steady)
	config.Notify = func(message string) { notices <- message }
	p := start(t, config)
	equal(t, "first turn", p.routed("s", completion(0, 600)), flaky.url())

	flaky.stop()
	for _, session := range []string{"s", "new", "newer"} {
		equal(t, "worker of "+session, p.routed(session, completion(0, 600)), steady.url())
	}
	equal(t, "state", p.workers()[0], schema.WorkerState{URL: flaky.url(), Down: true})
	equal(t, "rows", len(p.rows()), 4)
	contains(t, <-notices, "worker 0 ("+config.Workers[0].String()+") is marked down")
	status, _ := p.get(openai.RouteModels)
	equal(t, "status of the models", status, http.StatusOK)

	flaky.restart()
	contains(t, <-notices, "answers again")
	equal(t, "the moved session", p.routed("s", completion(0, 600)), steady.url())
	equal(t, "two new sessions share a worker", p.routed("x", completion(0, 9)) == p.routed("y", completion(0, 9)), false)
}

func TestOnlyWorkerIsUsedTheMomentItIsBack(t *testing.T) {
	w := newWorker(t, answerAtOnce)
	p := start(t, over(route.Unified, w))
	w.stop()
	for range 2 {
		response, body := p.post(completion(0, 10))
		equal(t, "status", response.StatusCode, http.StatusBadGateway)
		contains(t, body, "connection refused")
	}
	for path, want := range map[string]int{"/health": 503, openai.RouteModels: 502} {
		status, _ := p.get(path)
		equal(t, "status of "+path, status, want)
	}
	w.restart()
	p.routed("s", completion(0, 10))
	equal(t, "healthy", testenv.Answers(p.url+"/health"), true)
}

func TestMetrics(t *testing.T) {
	p := start(t, over(route.Unified, newWorker(t, answerAtOnce)))
	p.routed("s", completion(0, 600))
	p.routed("s", completion(0, 700))
	_, page := p.get("/metrics")
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(page))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]float64{
		"requests_total": 2, "decisions_total": 2, "worker_up": 1, "worker_num_requests": 0, "worker_cached_blocks": 1,
		"worker_routed_total": 2, "worker_prompt_tokens_total": 1300, "worker_shadow_hit_tokens_total": 512,
	} {
		sum := 0.0
		for _, metric := range families[metricPrefix+name].Metric {
			sum += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
		}
		equal(t, name, sum, want)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestFailedLogStopsNothingAndBuffersStayBounded(t *testing.T) {
	var notice string
	b := newBreakdown(fullDisk{}, func(message string) { notice = message })
	const total = 2*keptRows + 7
	for i := range total {
		row := schema.BreakdownRow{InputLength: i, ChosenIndex: i}
		b.decided(&row)
		b.ended(row)
	}
	rows, snapshots := b.rows.items, b.snapshots.items
	equal(t, "kept", [2]int{len(rows), len(snapshots)}, [2]int{keptRows, keptRows})
	equal(t, "oldest row", rows[0].InputLength, total-keptRows)
	equal(t, "newest snapshot", snapshots[keptRows-1].ChosenIndex, total-1)
	equal(t, "error is the disk's", errors.Is(b.close(), syscall.ENOSPC), true)
	contains(t, notice, "the breakdown log is incomplete")
}
