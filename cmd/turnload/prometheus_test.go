package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
)

// queryPrometheus returns the value of an expression, if it has exactly one.
func queryPrometheus(address, expression string) (value float64, ok bool) {
	response, err := http.Get("http://" + address + "/api/v1/query?query=" + url.QueryEscape(expression))
	if err != nil {
		return 0, false
	}
	defer response.Body.Close()
	var answer struct {
		Data struct {
			Result []struct{ Value [2]json.Number }
		}
	}
	if json.NewDecoder(response.Body).Decode(&answer) != nil || len(answer.Data.Result) != 1 {
		return 0, false
	}
	value, err = strconv.ParseFloat(answer.Data.Result[0].Value[1].String(), 64)
	return value, err == nil
}

func TestRealPrometheusReadsALiveRun(t *testing.T) {
	prometheus := testenv.Program(t, "prometheus")
	dir, web, target := t.TempDir(), "127.0.0.1:"+testenv.FreePort(t), "127.0.0.1:"+testenv.FreePort(t)
	config, trace := filepath.Join(dir, "prometheus.yml"), filepath.Join(dir, "trace.jsonl")
	// Two turns, and then a wait of an hour in which the figures stand still.
	for path, text := range map[string]string{
		config: fmt.Sprintf("scrape_configs: [{job_name: load, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", target),
		trace: `{"chat_id":1,"parent_chat_id":-1,"timestamp":0,"input_length":1000,"output_length":5}
{"chat_id":2,"parent_chat_id":1,"timestamp":0.1,"input_length":1500,"output_length":7}
{"chat_id":3,"parent_chat_id":2,"timestamp":3600,"input_length":2000,"output_length":1}`,
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	testenv.Start(t, exec.Command(prometheus, "--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", web))
	out := filepath.Join(dir, "run")
	load := exec.Command("turnload", "replay", trace, "--workers", "1", "--metrics-listen", target, "--out", out)
	testenv.Start(t, load)
	testenv.Eventually(t, "two requests in Prometheus", func() bool {
		count, _ := queryPrometheus(web, `turnload_requests_total{status="ok"} and on() turnload_live_sessions == 1`)
		return count == 2
	})
	got := make(map[string]float64)
	const hitRatio, meanTTFT = "turnload_cache_hits_total / turnload_cache_queries_total", "turnload_ttft_seconds_sum / turnload_ttft_seconds_count"
	const slowest = "histogram_quantile(1, turnload_ttft_seconds_bucket)"
	for _, expression := range []string{"turnload_input_tokens_total", "turnload_output_tokens_total", hitRatio, meanTTFT, slowest} {
		got[expression], _ = queryPrometheus(web, expression)
	}

	if err := load.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	_ = load.Wait() // it says that it was interrupted
	steady := testrun.Summary(t, out).Windows.Steady
	for expression, want := range map[string]float64{
		"turnload_input_tokens_total": 2500, "turnload_output_tokens_total": 12, hitRatio: *steady.PrefixCacheHitRatio, meanTTFT: *steady.TTFT.Mean,
	} {
		if fmt.Sprintf("%.5f", got[expression]) != fmt.Sprintf("%.5f", want) || want == 0 {
			t.Errorf("%s = %v, want %v", expression, got[expression], want)
		}
	}
	if most := *steady.TTFT.Max; got[slowest] < most || got[slowest] > 1.7*most {
		t.Errorf("%s = %v, want the bound above %v", slowest, got[slowest], most)
	}
}
