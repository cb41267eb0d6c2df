package metrics_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/metrics"
)

// steady reads records of the steady window from their other keys.
func steady(t *testing.T, rows ...string) (records []metrics.Record) {
	t.Helper()
	for record, err := range metrics.Read(strings.NewReader(`{"window":"steady",` + strings.Join(rows, "}\n"+`{"window":"steady",`) + "}")) {
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, record)
	}
	return records
}

func hasKeys(t *testing.T, summary metrics.Summary, keys ...string) {
	t.Helper()
	text, err := json.Marshal(summary)
	for _, key := range keys {
		if !strings.Contains(string(text), key) {
			t.Errorf("no %s in %s (%v)", key, text, err)
		}
	}
}

func TestSummary(t *testing.T) {
	records := steady(t,
		`"status":"ok","t_due_unix":1700000000,"t_dispatch_unix":1700000000.001,"ttft_s":1,"latency_s":2,"tpot_s":0.5,"input_length":90,"effective_input_length":100,"requested_output_tokens":3,"expected_cached_tokens":60`,
		`"status":"ok","ttft_s":3,"latency_s":3,"input_length":300,"requested_output_tokens":9,"actual_output_tokens":1,"expected_cached_tokens":40`,
		`"status":"error","error_kind":"timeout","t_due_unix":5,"t_dispatch_unix":5.003,"ttft_s":99,"input_length":999`,
		`"status":"cancelled","input_length":999`,
		`"status":"skipped","error_kind":"context_limit","input_length":999`)
	records = append(records, metrics.Record{Window: metrics.Warmup, Status: metrics.StatusOK, TTFTS: new(99.0)})
	hasKeys(t, metrics.Summarize(slices.Values(records), metrics.Steady, 4*time.Second, metrics.SLO{TTFTS: 2}),
		`"request_count":4,"success_count":2,"error_count":1,"cancelled_count":1,"skipped_count":1,"errors":{"timeout":1}`,
		`"ttft_stats_s":{"count":2,"mean":2,"p50":2,"p90":2.8,"p95":2.9,"p99":2.98,"max":3}`,
		`"tpot_stats_s":{"count":1,"mean":0.5`, `"dispatch_lag_stats_s":{"count":2,"mean":0.002`,
		`"total_input_tokens":400,"total_output_tokens":4,"total_cached_tokens":null,"prefix_cache_hit_ratio":null,"expected_cache_hit_ratio":0.25`,
		`"requests_per_s":0.5,"input_tokens_per_s":100,"output_tokens_per_s":1,"wall_clock_s":4`,
		`"slo_attainment":0.25,"goodput_tokens_per_s":0.75`)
}

func TestWhatIsUnknownIsNull(t *testing.T) {
	hasKeys(t, metrics.Summarize(slices.Values([]metrics.Record{}), metrics.Steady, 0, metrics.SLO{TTFTS: 1}),
		`"errors":{}`, `{"count":0,"mean":null,"p50":null`, `"expected_cache_hit_ratio":null`, `"requests_per_s":null`, `"slo_attainment":null`)
}

func TestAMissingCachedCountIsZeroIfAnyWasReported(t *testing.T) {
	records := steady(t, `"status":"ok","input_length":1000,"cached_tokens":null`, `"status":"ok","input_length":1100,"cached_tokens":1000`)
	hasKeys(t, metrics.Summarize(slices.Values(records), metrics.Steady, 1, metrics.SLO{}), `"prefix_cache_hit_ratio":0.476`)
	records[1].Window = metrics.Drain
	hasKeys(t, metrics.Summarize(slices.Values(records), metrics.Steady, 1, metrics.SLO{}), `"prefix_cache_hit_ratio":0,`)
}

func TestSLO(t *testing.T) {
	r := steady(t, `"status":"ok","ttft_s":1.5,"tpot_s":0.05,"latency_s":4,"input_length":1000`, `"status":"ok","latency_s":4`)
	for slo, want := range map[metrics.SLO][2]bool{
		{TTFTS: 1.5, TPOTS: 0.05, LatencyS: 4}: {true, false},
		{TTFTS: 1}:                             {false, false},
		{TTFTS: 1, PrefillRate: 2000}:          {true, false},
		{TTFTS: 1, PrefillRate: 2001}:          {false, false},
		{TPOTS: 0.049}:                         {false, true},
		{LatencyS: 3.9}:                        {false, false},
	} {
		if got := [2]bool{slo.Met(&r[0]), slo.Met(&r[1])}; got != want {
			t.Errorf("%+v is met: %v, want %v", slo, got, want)
		}
	}
}

func TestReadGoesOnPastBadLines(t *testing.T) {
	const good = `{"window":"steady","status":"ok"}`
	var got []string
	for _, err := range metrics.Read(strings.NewReader("\ufeff" + good + "\r\n\n{}\n" + `{"window":"steady","status":"ok","ttft_s":-1}` + "\n" + good + "\n" + good[:20])) {
		got = append(got, fmt.Sprintf("%.6v", err))
	}
	if want := []string{"<nil>", "line 3", "line 4", "<nil>", "line 6"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnIDKeepsItsSpelling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := metrics.ID(rapid.OneOf(rapid.String(), rapid.StringMatching(`[-+]?[0-9]{1,21}`)).Draw(t, "id"))
		var back metrics.ID
		if text, err := json.Marshal(id); err != nil || json.Unmarshal(text, &back) != nil || back != id {
			t.Fatalf("%q came back from %s as %q", id, text, back)
		}
	})
}

func ExampleSummarize() {
	const file = `{"window":"steady","status":"ok","ttft_s":0.2,"input_length":1000,"cached_tokens":0}
{"window":"steady","status":"ok","ttft_s":0.1,"input_length":1500,"cached_tokens":1000}`
	var records []metrics.Record
	for record, err := range metrics.Read(strings.NewReader(file)) {
		if err != nil {
			fmt.Println("skipped:", err)
			continue
		}
		records = append(records, record)
	}
	s := metrics.Summarize(slices.Values(records), metrics.Steady, 10*time.Second, metrics.SLO{TTFTS: 0.15})
	fmt.Printf("TTFT p50 %.2f s, hit ratio %v, attainment %v\n", *s.TTFT.P50, *s.PrefixCacheHitRatio, *s.SLOAttainment)
	// Output: TTFT p50 0.15 s, hit ratio 0.4, attainment 0.5
}

func TestLengthErrorIsRelativeToThePlanAndDoesNotCancel(t *testing.T) {
	records := steady(t,
		`"status":"ok","input_length":100,"effective_input_length":150`,
		`"status":"ok","input_length":100,"effective_input_length":75`,
		`"status":"ok","input_length":100`)
	hasKeys(t, metrics.Summarize(slices.Values(records), metrics.Steady, 1, metrics.SLO{}), `"input_length_error":0.375,`)
}

func TestOnlyASuccessMeetsAnSLO(t *testing.T) {
	for _, r := range steady(t, `"status":"error","ttft_s":0.1`, `"status":"cancelled","ttft_s":0.1`) {
		if (metrics.SLO{TTFTS: 1}).Met(&r) {
			t.Errorf("a request with the status %s met it", r.Status)
		}
	}
}

func TestAMissingCachedCountIsUnknownOnceAZeroWasSent(t *testing.T) {
	records := steady(t,
		`"status":"ok","input_length":1000`,
		`"status":"ok","input_length":1000,"cached_tokens":900`,
		`"status":"ok","input_length":200,"cached_tokens":0`)
	hasKeys(t, metrics.Summarize(slices.Values(records), metrics.Steady, 1, metrics.SLO{}), `"prefix_cache_hit_ratio":0.75,`, `"unknown_cached_count":1,`)
}

func TestMoreCachedThanPromptTokensGiveNoRatio(t *testing.T) {
	records := steady(t, `"status":"ok","effective_input_length":200,"cached_tokens":1000`)
	hasKeys(t, metrics.Summarize(slices.Values(records), metrics.Steady, 1, metrics.SLO{}), `"prefix_cache_hit_ratio":null`)
}

func TestAnUnknownFigureMeetsOnlyWhatTheLatencyProves(t *testing.T) {
	r := steady(t, `"status":"ok","ttft_s":0.5,"latency_s":0.5,"actual_output_tokens":101`, `"status":"ok","actual_output_tokens":101`)
	for slo, want := range map[metrics.SLO][2]bool{
		{TPOTS: 0.001}: {false, false},
		{TPOTS: 0.005}: {true, false},
		{TTFTS: 1}:     {true, false},
		{LatencyS: 1}:  {true, false},
	} {
		if got := [2]bool{slo.Met(&r[0]), slo.Met(&r[1])}; got != want {
			t.Errorf("%+v is met: %v, want %v", slo, got, want)
		}
	}
}

func TestHTTPErrorsAreCountedByStatus(t *testing.T) {
	const refused = `"status":"error","error_kind":"http","http_status":`
	records := steady(t, refused+"429", refused+"503", refused+"429", `"status":"error","error_kind":"truncated","http_status":200`)
	hasKeys(t, metrics.Summarize(slices.Values(records), metrics.Steady, 1, metrics.SLO{}), `"http_errors":{"429":2,"503":1}`)
}

// SGLang leaves out a 0, and may count a retracted request's hit several times.
func TestAnImpossibleCachedCountIsNoMiss(t *testing.T) {
	records := steady(t,
		`"status":"ok","input_length":1000,"usage_fault":"cached_above_prompt"`,
		`"status":"ok","input_length":1000,"cached_tokens":900`,
		`"status":"ok","input_length":200`)
	hasKeys(t, metrics.Summarize(slices.Values(records), metrics.Steady, 1, metrics.SLO{}), `"prefix_cache_hit_ratio":0.75,`, `"unknown_cached_count":1,`)
}

func TestABufferedReplyHasNoITL(t *testing.T) {
	records := steady(t, `"status":"ok","early_tokens":79,"itl_us":[[1,79]]`, `"status":"ok","tpot_s":0.01,"itl_us":[[10000,9]]`)
	hasKeys(t, metrics.Summarize(slices.Values(records), metrics.Steady, 1, metrics.SLO{}), `"itl_stats_s":{"count":9,"mean":0.01,`)
}
