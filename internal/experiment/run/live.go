package run

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/metrics"
)

// live holds a run's figures so far, and serves them to Prometheus.
type live struct {
	run           serve.Labels
	targets       setup.Targets
	disaggregated bool
	listener      *serve.Listener

	requests, errors         *prometheus.CounterVec
	ttft, tpot, latency, lag prometheus.Histogram

	mu     sync.Mutex
	sample metrics.Sample
	tally  tally
}

// listenLive opens the port of --metrics-listen.
func listenLive(spec *Spec, run *folder.Run) (*live, error) {
	listener, err := serve.Listen(spec.MetricsListen)
	if err != nil {
		return nil, fmt.Errorf("%w: --metrics-listen: %w", ErrRefused, err)
	}
	labels := serve.Labels{"run": filepath.Base(run.Dir), "simulated": strconv.FormatBool(run.Simulated)}
	if basis := run.Basis(); basis != nil {
		labels["basis"] = string(basis.Kind)
	}
	l := &live{
		run:           labels,
		targets:       spec.Targets,
		disaggregated: spec.Disaggregated(),
		listener:      listener,
		requests:      newCounters("turnload_requests_total", "Requests that have ended.", "status"),
		errors:        newCounters("turnload_errors_total", "Requests that have failed.", "kind"),
		ttft:          newSecondsHistogram("turnload_ttft_seconds", "From a turn's first dispatch to the first token."),
		tpot:          newSecondsHistogram("turnload_tpot_seconds", "A request's mean time between tokens."),
		latency:       newSecondsHistogram("turnload_latency_seconds", "From a turn's first dispatch to the answer's end."),
		lag:           newSecondsHistogram("turnload_dispatch_lag_seconds", "From when a request was due to its dispatch."),
	}
	// A series that starts at 0 lets rate() see its first rise.
	for _, status := range []metrics.Status{metrics.StatusOK, metrics.StatusError, metrics.StatusCancelled, metrics.StatusSkipped} {
		l.requests.WithLabelValues(string(status))
	}
	return l, nil
}

func newCounters(name, help, label string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
}

// newSecondsHistogram has round bounds from 1 ms to 700 s, at which targets are usually set.
func newSecondsHistogram(name, help string) prometheus.Histogram {
	var bounds []float64
	for decade := 1; decade <= 1e5; decade *= 10 {
		for _, step := range []int{10, 15, 20, 30, 50, 70} {
			bounds = append(bounds, float64(step*decade)/1e4)
		}
	}
	return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: bounds})
}

func observe(h prometheus.Histogram, seconds *float64) {
	if seconds != nil {
		h.Observe(*seconds)
	}
}

func (l *live) url() string { return l.listener.URL() + "/metrics" }

// serve answers until stop is called.
func (l *live) serve() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var server sync.WaitGroup
	server.Go(func() { _ = serve.Server{Handler: l.handle, MaxBody: 1}.Serve(ctx, l.listener) }) // no run fails for its watchers
	return func() {
		cancel()
		server.Wait()
	}
}

func (l *live) setSample(sample metrics.Sample) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sample = sample
}

func (l *live) add(r *metrics.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests.WithLabelValues(string(r.Status)).Inc()
	if r.DispatchUnix != nil {
		l.lag.Observe(max(0, *r.DispatchUnix-r.DueUnix))
	}
	if r.Status == metrics.StatusError {
		l.errors.WithLabelValues(string(stats.Or(r.ErrorKind, "unknown"))).Inc()
	}
	if r.Status == metrics.StatusOK {
		observe(l.ttft, r.TurnTTFTS())
		observe(l.tpot, r.TPOTS)
		observe(l.latency, r.TurnLatencyS())
	}
	l.tally.add(r, l.targets.SLO)
}

func (l *live) handle(call *serve.Call) {
	if call.Path() != "/metrics" {
		call.Fail(http.StatusNotFound, "the figures are at /metrics")
	} else if call.Allow(http.MethodGet) {
		call.SendMetrics(l.snapshot(), l.requests, l.errors, l.ttft, l.tpot, l.latency, l.lag)
	}
}

// snapshot returns the last sample, and the totals of which some are not always known.
func (l *live) snapshot() serve.Metrics {
	l.mu.Lock()
	defer l.mu.Unlock()
	var page serve.Metrics
	page.Gauge("turnload_run_info", "The run's folder, and whether its figures are simulated.", 1, l.run)
	for _, window := range []metrics.Window{metrics.Warmup, metrics.Steady, metrics.Drain} {
		current := 0.0
		if window == l.sample.Window {
			current = 1
		}
		page.Gauge("turnload_window", "1 for the window that the run is in.", current, serve.Labels{"window": string(window)})
	}
	page.Counter("turnload_sessions_arrived_total", "Sessions that have started.", float64(l.sample.SessionsArrived))
	page.Gauge("turnload_live_sessions", "Sessions under way.", float64(l.sample.LiveSessions))
	page.Gauge("turnload_requests_in_flight", "Requests that await their answer's end.", float64(l.sample.InFlight))
	page.Gauge("turnload_client_cpu_cores", "Cores that the client used in the last second.", l.sample.CPU)

	page.Counter("turnload_retries_total", "Failed requests that another attempt followed.", float64(l.tally.retries))
	if l.targets.HasSLO() {
		page.Counter("turnload_slo_met_total", "Successes that met the SLO.", float64(l.tally.metSLO))
	}
	page.Counter("turnload_input_tokens_total", "Prompt tokens of successes.", float64(l.tally.input))
	page.Counter("turnload_output_tokens_total", "Output tokens of successes.", float64(l.tally.output))
	if l.tally.hasHitRatio(l.disaggregated) {
		page.Counter("turnload_cache_hits_total", "Prompt tokens that the server called cached.", float64(l.tally.cached))
		page.Counter("turnload_cache_queries_total", "Prompt tokens of the successes whose cached tokens are known.", float64(l.tally.cacheQueries))
	}
	return page
}
