package scrape

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/testenv"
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
	pool := transport.NewPool(target.Endpoint, nil)
	defer pool.Close()
	row := sample(t.Context(), pool, target, time.Minute)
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
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"vLLM":      {page(vllm), `"cache_hits":300,"cache_queries":1000,"kv_usage":0.5`},
		"CRLF":      {page(strings.ReplaceAll(vllm, "\n", "\r\n")), `"cache_hits":300,"cache_queries":1000,"kv_usage":0.5`},
		"SGLang":    {page("sglang:cached_tokens_total{cache_source=\"device\"} 7\nsglang:num_queue_reqs 3\n"), `"cache_hits":7,"waiting":3`},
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

func TestAStuckTargetHoldsUpNoOther(t *testing.T) {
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
	var rows []Row
	var stuckError string
	Run(ctx, []Target{stuck, healthy}, func(row Row) {
		if row.URL != healthy.String() {
			stuckError = row.Error
			return
		}
		if rows = append(rows, row); len(rows) == 2 {
			cancel()
		}
	})
	if len(rows) != 3 || rows[0].Error != "HTTP 503" || rows[1].Hits == nil {
		t.Errorf("want a failure, a success and the closing row; got %+v", rows)
	}
	if stuckError != "no answer within 1s" {
		t.Errorf("the stuck target's closing row says %q", stuckError)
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
