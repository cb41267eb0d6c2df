package scrape

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/transport"
)

func TestParseTarget(t *testing.T) {
	for text, want := range map[string]string{
		"host:8000":                           "http://host:8000/metrics",
		"prefill=http://host:8000/":           "prefill=http://host:8000/metrics",
		"Decode=https://host/v1":              "decode=https://host/metrics",
		"host/prometheus/metrics":             "http://host/prometheus/metrics",
		"http://me:se=cret@host?token=secret": "http://host/metrics",
		"worker=host:8000":                    "",
		"prefill=":                            "",
		"ftp://host":                          "",
	} {
		if target, err := ParseTarget(text); (err != nil) != (want == "") || err == nil && target.String() != want {
			t.Errorf("%q: got %v and %v, want %q", text, target, err, want)
		}
	}
}

func serve(t *testing.T, handler http.HandlerFunc) Target {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	target, err := ParseTarget(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return target
}

func page(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

// once returns the JSON of one row, without its time and URL.
func once(t *testing.T, target Target) string {
	row := Once(t.Context(), target)
	row.Unix, row.URL = 0, ""
	text, err := json.Marshal(row)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSuffix(strings.TrimPrefix(string(text), `{"t_unix":0,"url":"",`), "}")
}

const vllm = `# TYPE vllm:prefix_cache_hits_total counter
vllm:prefix_cache_hits_total{engine="0",model_name="a } b"} 100.0
# TYPE vllm:prefix_cache_hits_total counter
vllm:prefix_cache_hits_total{engine="1",model_name="a } b"} 2e2
vllm:prefix_cache_hits_created{engine="0"} 1.7e9
vllm:prefix_cache_queries_total{engine="0"} 1000 1700000000000
vllm:kv_cache_usage_perc{engine="0"} 0.25
vllm:kv_cache_usage_perc{engine="1"} 0.75
vllm:num_requests_waiting NaN
# TYPE vllm:nixl_bytes_transferred histogram
vllm:nixl_bytes_transferred_bucket{le="+Inf"} 2
vllm:nixl_bytes_transferred_sum 4096
vllm:nixl_bytes_transferred_count 2`

func TestRows(t *testing.T) {
	const twoRanks = `"cache_hits":300,"cache_queries":1000,"kv_usage":0.75,"ranks":[` +
		`{"dp_rank":0,"cache_hits":100,"cache_queries":1000,"kv_usage":0.25},{"dp_rank":1,"cache_hits":200,"kv_usage":0.75}]`
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"vLLM": {page(vllm), twoRanks},
		"CRLF": {page(strings.ReplaceAll(vllm, "\n", "\r\n")), twoRanks},
		"vLLM that counts a waiting request again": {page(`vllm:prefix_cache_hits_total 9000
			vllm:prefix_cache_queries_total 9500
			vllm:prompt_tokens_cached_total 700
			vllm:prompt_tokens_total 1000
			vllm:external_prefix_cache_hits_total 500
			vllm:prompt_tokens_cached_by_source_total{source="device"} 200
			vllm:prompt_tokens_cached_by_source_total{source="host"} 500`), `"cache_hits":700,"cache_queries":1000,"host_hits":500`},
		"a connector's hits on an older vLLM": {page(`vllm:prefix_cache_hits_total 0
			vllm:prefix_cache_queries_total 1000
			vllm:external_prefix_cache_hits_total 780`), `"cache_hits":780,"cache_queries":1000,"external_hits":780`},
		"context parallelism": {
			page(`vllm:cache_config_info{block_size="16",cache_hit_alignment_tokens="None",effective_attention_block_size="128",kv_cache_size_tokens="4096"} 1`),
			`"block_size":128,"kv_cache_tokens":4096`},
		"SGLang's tiers and stages": {page(`sglang:cached_tokens_total{cache_source="device",engine_type="prefill"} 7
			sglang:cached_tokens_total{cache_source="storage",engine_type="prefill"} 2
			sglang:per_stage_req_latency_seconds_sum{stage="request_process"} 9
			sglang:per_stage_req_latency_seconds_sum{stage="prefill_forward"} 1.5
			sglang:per_stage_req_latency_seconds_count{stage="prefill_forward"} 3`),
			`"role":"prefill","cache_hits":9,"storage_hits":2,"prefill_time_s":{"sum":1.5,"count":3}`},
		"SGLang's totals beside their parts": {page(`sglang_num_running_reqs{priority="",tp_rank="0",pp_rank="0"} 3
			sglang_num_running_reqs{priority="1",tp_rank="0",pp_rank="0"} 2
			sglang_num_running_reqs{priority="2",tp_rank="0",pp_rank="0"} 1
			sglang_num_running_reqs{priority="",tp_rank="1",pp_rank="0"} 3
			sglang_num_running_reqs{priority="",tp_rank="0",pp_rank="1"} 3
			sglang_prompt_tokens_total{priority=""} 10
			sglang_prompt_tokens_total{priority="1"} 20`), `"cache_queries":30,"running":3`},
		"an SGLang decode worker without room": {page(`sglang:num_queue_reqs{tp_rank="0"} 1
			sglang:num_decode_prealloc_queue_reqs{tp_rank="0"} 40
			sglang:num_decode_prealloc_queue_reqs{tp_rank="1"} 40
			sglang:num_decode_transfer_queue_reqs{tp_rank="0"} 2`), `"waiting":43`},
		"a redirect to a closing slash": {func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/metrics/" {
				http.Redirect(w, r, "/metrics/", http.StatusTemporaryRedirect)
				return
			}
			page(vllm)(w, r)
		}, twoRanks},
		"another redirect": {http.RedirectHandler("/sign-in?secret", http.StatusFound).ServeHTTP, `"error":"HTTP 302; give the address`},
		"SGLang's ranks": {page(`sglang:num_queue_reqs{dp_rank="0",tp_rank="0"} 1
			sglang:num_queue_reqs{dp_rank="1",tp_rank="1"} 2`), `"waiting":3,"ranks":[{"dp_rank":0,"waiting":1},{"dp_rank":1,"waiting":2}]`},
		"the workers behind a gateway": {page(`sglang_num_queue_reqs{worker_addr="a",tp_rank="0"} 1
			sglang_num_queue_reqs{worker_addr="b",tp_rank="0"} 2`), `"waiting":3,"router":true`},
		"Dynamo": {page(`dynamo_frontend_active_requests 65
			dynamo_frontend_queued_requests 62
			dynamo_frontend_router_queue_pending_requests 0`), `"running":3,"waiting":62,"router":true`},
		"no engine": {page("process_start_time_seconds 7\n"), `"error":"the page has no series of a known engine`},
		"a router":  {page("requests_total 7\n"), `"error":"the page has no series of a known engine`},
		"JSON":      {page(`[{"secret": 1}]`), `"error":"the answer is not Prometheus text`},
		"bad value": {page("vllm:num_requests_waiting secret\n"), `"error":"the answer is not Prometheus text`},
		"404":       {http.NotFound, `"error":"HTTP 404`},
	} {
		if got := once(t, serve(t, c.handler)); !strings.HasPrefix(got, c.want) || strings.Contains(got, "secret") || !strings.HasPrefix(got, `"error"`) && got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestFetchSumsByExactName(t *testing.T) {
	series, err := Fetch(t.Context(), serve(t, page(vllm)))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]float64{"vllm:prefix_cache_hits_total": 300, "vllm:nixl_bytes_transferred_sum": 4096, "vllm:prefix_cache_hits": 0} {
		if got, found := series.Sum(name); got != want || found != (want != 0) {
			t.Errorf("%s: got %g, %t", name, got, found)
		}
	}
}

func TestOnePageAlwaysGivesOneSum(t *testing.T) {
	const name = "vllm:time_to_first_token_seconds"
	series := Series{name + "_count": {{Value: 3}}}
	for rank, seconds := range []float64{0.1, 0.2, 0.3} {
		series[name+"_sum"] = append(series[name+"_sum"], Sample{map[string]string{"engine": fmt.Sprint(rank)}, seconds})
	}
	first := series.Figures().TTFT.Sum
	for range 200 {
		if again := series.Figures().TTFT.Sum; again != first {
			t.Fatalf("the sum is %v, and then %v", first, again)
		}
	}
}

func TestAStuckTargetHoldsUpNoOther(t *testing.T) {
	testenv.Long(t)
	var scrapes atomic.Int32
	healthy := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if scrapes.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		page(vllm)(w, r)
	})
	stuck := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var rows []schema.ScrapeRow
	var stuckRow schema.ScrapeRow
	Run(ctx, []Target{stuck, healthy}, func(row schema.ScrapeRow) {
		if row.URL != healthy.String() {
			stuckRow = row
			return
		}
		if rows = append(rows, row); len(rows) == 2 {
			cancel()
		}
	})
	if len(rows) != 3 || !rows[0].Down || rows[1].Hits == nil {
		t.Errorf("want a failure, a success and the closing row; got %+v", rows)
	}
	if stuck := stuckRow; stuck.Down || stuck.Error != "no answer within 1s" {
		t.Errorf("the stuck target's closing row is %+v", stuck)
	}
}

func TestHeadersAreSentOrAskedFor(t *testing.T) {
	target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer key" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		page(vllm)(w, r)
	})
	if row := Once(t.Context(), target); !strings.Contains(row.Error, "--scrape-auth") || row.Down {
		t.Errorf("without the key: %+v", row)
	}
	target.Headers = []wire.Header{{Name: "Authorization", Value: "Bearer key"}}
	if row := Once(t.Context(), target); row.Error != "" {
		t.Errorf("with the key: %s", row.Error)
	}
}

func TestATargetIsAtAServerOfItsOwnOrigin(t *testing.T) {
	server, _ := transport.ParseURL("https://Gateway.test/v1")
	for text, want := range map[string]bool{
		"https://gateway.test:443/stats": true, "http://gateway.test:443": false, "http://gateway.test": false,
		"https://gateway.test:9090": false, "https://gateway.test.example": false,
	} {
		if target, _ := ParseTarget(text); target.IsAt([]transport.Endpoint{server}) != want {
			t.Errorf("%s: want %t", text, want)
		}
	}
}

func TestCheckRefusesARelay(t *testing.T) {
	for name, c := range map[string]struct {
		started, queries [2]int
		refused          bool
	}{
		"one worker":               {started: [2]int{5, 5}},
		"two fresh workers":        {started: [2]int{5, 6}, refused: true},
		"two that name no process": {queries: [2]int{10, 20}, refused: true},
	} {
		var scrapes atomic.Int32
		target := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			turn := scrapes.Add(1) % 2
			fmt.Fprintf(w, "process_start_time_seconds %d\nvllm:prefix_cache_queries_total %d\n", c.started[turn], c.queries[turn])
		})
		if _, err := Check(t.Context(), []Target{target}); (err != nil) != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestRestartsAreNoRelay(t *testing.T) {
	var detector schema.RelayDetector
	for start := range 5 {
		detector.Add(&schema.ScrapeRow{StartedUnix: float64(100 + start), Figures: schema.Figures{Queries: new(float64(100 - start))}})
		detector.Add(&schema.ScrapeRow{Error: "refused"})
	}
	if detector.Relayed() {
		t.Error("a worker that was away between its lives is taken for several")
	}
}

func TestRealLlama(t *testing.T) {
	target, err := ParseTarget(testenv.Llama(t))
	if err != nil {
		t.Fatal(err)
	}
	if got := once(t, target); got != `"running":0,"waiting":0` {
		t.Errorf("got %s", got)
	}
}
