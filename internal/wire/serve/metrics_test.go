package serve

import (
	"testing"

	"github.com/valyala/fasthttp"
)

func TestMetricsGroupSamplesAndTakeAnyLabel(t *testing.T) {
	var m Metrics
	m.Gauge("vllm:running", "Requests.", 1, Labels{"engine": "0"})
	m.Counter("tokens_total", "Tokens.", 7)
	m.Gauge("vllm:running", "Requests.", 2, Labels{"engine": "1"}, Labels{"model": "a\"\nb\xff"})
	const want = `# HELP tokens_total Tokens.
# TYPE tokens_total counter
tokens_total 7
# HELP vllm:running Requests.
# TYPE vllm:running gauge
vllm:running{engine="0"} 1
vllm:running{engine="1",model="a\"\nb�"} 2
`
	call := Call{Response: new(fasthttp.Response)}
	call.SendMetrics(m)
	if got := string(call.Response.Body()); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
