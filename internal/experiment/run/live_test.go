package run

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

func TestLiveFiguresCountAsASummaryDoes(t *testing.T) {
	l := testenv.Must(listenLive(new(specOf(nil, "metrics-listen=0")), &folder.Run{Dir: "runs/first"}))
	defer l.serve()()
	scrape := func() string {
		response := testenv.Must(http.Get(l.url()))
		defer response.Body.Close()
		return string(testenv.Must(io.ReadAll(response.Body)))
	}
	success := func(ttft float64, cached *int) *metrics.Record {
		return &metrics.Record{Status: metrics.StatusOK, InputLength: 100, ActualOutputTokens: new(7), TTFTS: &ttft, CachedTokens: cached}
	}
	l.add(success(0.3, nil))
	if page := scrape(); strings.Contains(page, "turnload_cache") || strings.Contains(page, "turnload_slo") {
		t.Errorf("the page has figures that are not known:\n%s", page)
	}
	for _, r := range []*metrics.Record{
		success(0.31, new(64)), success(1000, new(0)), success(0.001, nil),
		{Status: metrics.StatusError, ErrorKind: new(metrics.KindHTTP), InputLength: 100, TTFTS: new(0.1), Retried: true},
		{Status: metrics.StatusOK, TTFTS: new(0.1), Attempt: 2, SinceFirstAttemptS: 1},
	} {
		l.add(r)
	}
	l.setSample(metrics.Sample{Window: metrics.Steady, LiveSessions: 3})
	page := scrape()
	for _, want := range []string{
		`run_info{run="first",simulated="false"} 1`, `window{window="steady"} 1`, `window{window="warmup"} 0`, `live_sessions 3`,
		`requests_total{status="ok"} 5`, `requests_total{status="cancelled"} 0`, `errors_total{kind="http"} 1`, `retries_total 1`,
		`input_tokens_total 400`, `output_tokens_total 28`, `cache_hits_total 64`, `cache_queries_total 300`,
		`ttft_seconds_bucket{le="0.3"} 2`, `ttft_seconds_bucket{le="700"} 4`, `ttft_seconds_count 5`, `tpot_seconds_count 0`,
	} {
		if !strings.Contains(page, "\nturnload_"+want+"\n") {
			t.Errorf("%s is not in:\n%s", want, page)
		}
	}
}
