package run

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestTheGateWaitsOutABacklog(t *testing.T) {
	testenv.Long(t)
	// Each is worked off by being seen.
	var reported, hidden atomic.Int64
	worker := new(testenv.Perfect)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/metrics" {
			fmt.Fprintln(w, "vllm:num_requests_waiting", max(0, reported.Add(-1)+1))
			return
		}
		if r.Method == http.MethodPost && hidden.Add(-1) >= 0 {
			time.Sleep(time.Second)
		}
		worker.ServeHTTP(w, r)
	}))
	defer server.Close()

	var gate IdleGate
	for _, c := range []struct {
		backlog *atomic.Int64
		says    string
	}{{new(atomic.Int64), ""}, {&reported, "has 1 requests"}, {&hidden, "for one token"}} {
		c.backlog.Store(1)
		var said strings.Builder
		if err := gate.Wait(t.Context(), new(specOf(nil, "endpoint="+server.URL)), &said); err != nil || !strings.Contains(said.String(), c.says) {
			t.Errorf("the gate said %q and %v, want %q", &said, err, c.says)
		}
	}
}

func TestTheGateGoesOnPastGaugesThatStandStill(t *testing.T) {
	testenv.Long(t)
	var page atomic.Value
	worker := new(testenv.Perfect)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/metrics" {
			fmt.Fprintln(w, page.Load())
			return
		}
		worker.ServeHTTP(w, r)
	}))
	defer server.Close()
	// A slow first canary keeps this machine's own hiccups from counting.
	gate := IdleGate{patience: time.Millisecond, usual: map[string]time.Duration{server.URL: time.Minute}, gauges: map[string]*gaugeWatch{}}
	for _, c := range [][2]string{
		{"vllm:num_requests_running 0", ""},
		{"vllm:num_requests_running 2", "has 2 requests"},
		{"vllm:kv_cache_usage_perc 0.25", "holds 25.0% of its KV pool"},
	} {
		page.Store(c[0])
		var said strings.Builder
		spec := specOf(nil, "endpoint="+server.URL)
		err := gate.Wait(t.Context(), &spec, &said)
		if warned := fmt.Sprint(spec.warnings); err != nil || (c[1] == "") != (len(spec.warnings) == 0) || !strings.Contains(warned, c[1]) || !strings.Contains(said.String(), c[1]) {
			t.Errorf("with %s it said %q, warned %s and returned %v", c[0], &said, warned, err)
		}
	}
}

func TestGaugesAreWaitedForWhileTheyMove(t *testing.T) {
	var w gaugeWatch
	for i, step := range []struct {
		second int64
		reading
		wait bool
	}{
		{0, reading{}, false},
		{100, reading{2, 0.5}, true},
		{115, reading{2, 0.6}, true}, // the requests still generate
		{120, reading{0, 0.25}, true},
		{170, reading{0, 0.25}, true},
		{180, reading{0, 0.25}, false},
		{300, reading{0, 0.25}, false}, // it was in vain before
		{400, reading{0, 0}, false},
		{500, reading{0, 0.25}, true},
		{600, reading{1, 0}, true},
		{610, reading{1, 0}, false},
		{700, reading{1, 0}, false},
	} {
		if _, wait := w.observe(step.reading, time.Unix(step.second, 0), gaugePatience); wait != step.wait {
			t.Errorf("step %d: wait is %v", i, wait)
		}
	}
}
