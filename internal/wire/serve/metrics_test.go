package serve

import "testing"

func TestMetricsGroupSamplesAndEscapeLabels(t *testing.T) {
	var m Metrics
	m.Gauge("vllm:running", "Requests.", 1, Labels{"engine": "0"})
	m.Histogram("wait_seconds", "Waits.", Histogram{Bounds: []float64{0.5, 2}, Counts: []int64{1, 2}, Count: 4, Sum: 9})
	m.Gauge("vllm:running", "Requests.", 2, Labels{"engine": "1"}, Labels{"model": "a\"\nb"})
	m.Counter("tokens_total", "Tokens.", 7)
	const want = `# HELP vllm:running Requests.
# TYPE vllm:running gauge
vllm:running{engine="0"} 1
vllm:running{engine="1",model="a\"\nb"} 2
# HELP wait_seconds Waits.
# TYPE wait_seconds histogram
wait_seconds_bucket{le="0.5"} 1
wait_seconds_bucket{le="2"} 3
wait_seconds_bucket{le="+Inf"} 4
wait_seconds_sum 9
wait_seconds_count 4
# HELP tokens_total Tokens.
# TYPE tokens_total counter
tokens_total 7
`
	if got := string(m.Text()); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
