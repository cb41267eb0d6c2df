package scrape

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/transport"
)

const maxPage = 32 << 20

var errServerFails = errors.New("the server is failing")

// Series holds a page's finite samples by exact name. The parts of a histogram
// go by their own names, such as x_sum and x_count.
type Series map[string][]Sample

// A Sample is one line of a page.
type Sample struct {
	Labels map[string]string
	Value  float64
}

// A Label selects the samples that have it.
type Label struct{ Name, Value string }

// Sum adds up the samples of a series that have all the given labels, and
// reports whether the page had any.
func (s Series) Sum(name string, labels ...Label) (sum float64, found bool) {
	for _, sample := range s[name] {
		if sample.has(labels) {
			sum, found = sum+sample.Value, true
		}
	}
	return sum, found
}

func (s Sample) has(labels []Label) bool {
	return !slices.ContainsFunc(labels, func(l Label) bool { return s.Labels[l.Name] != l.Value })
}

// Fetch scrapes a target once.
func Fetch(ctx context.Context, target Target) (Series, error) {
	pool := transport.NewPool(target.Endpoint, target.TLS)
	defer pool.Close()
	return fetch(ctx, pool, target, timeout, func(string) bool { return true })
}

func fetch(ctx context.Context, pool *transport.Pool, target Target, limit time.Duration, keep func(name string) bool) (Series, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer within %v", limit))
	defer cancel()
	accept := []wire.Header{{Name: "Accept", Value: "text/plain;version=0.0.4"}}
	request := &transport.Request{Headers: slices.Concat(target.Headers, accept)}
	status, page, err := pool.Fetch(ctx, request, maxPage+1)
	// Python's exporter, mounted in an application, redirects to its path with a closing slash.
	if status/100 == 3 {
		request.Route = "/"
		status, page, err = pool.Fetch(ctx, request, maxPage+1)
	}
	switch {
	case err != nil:
		return nil, err
	case status/100 == 3:
		return nil, fmt.Errorf("HTTP %d; give the address that it redirects to, which may start with https://", status)
	case status == http.StatusNotFound || status == http.StatusNotImplemented:
		return nil, fmt.Errorf("HTTP %d; SGLang needs --enable-metrics, and llama.cpp --metrics", status)
	case (status == http.StatusUnauthorized || status == http.StatusForbidden) && len(target.Headers) == 0:
		return nil, fmt.Errorf("HTTP %d; the key (--api-key or $TURNLOAD_API_KEY) and --header reach a target at another host or port than the server's only with --scrape-auth", status)
	case status == http.StatusUnauthorized:
		return nil, fmt.Errorf("HTTP %d; it refused the key or --header that it was sent", status)
	case status >= http.StatusInternalServerError:
		return nil, fmt.Errorf("HTTP %d; %w", status, errServerFails)
	case status != http.StatusOK:
		return nil, fmt.Errorf("HTTP %d", status)
	case len(page) > maxPage:
		return nil, fmt.Errorf("the page is over %d MiB", maxPage>>20)
	}
	return parse(page, keep)
}

// Parse reads the named series from a page.
func Parse(page []byte, names ...string) (Series, error) {
	return parse(page, func(name string) bool { return slices.Contains(names, name) })
}

// parse hands the parser only the samples that are wanted. Without the TYPE
// lines, which some servers repeat, every series keeps its exact name.
func parse(page []byte, keep func(name string) bool) (Series, error) {
	// The parser's own messages quote the page, which may hold a secret.
	notPrometheus := errors.New("the answer is not Prometheus text; TensorRT-LLM serves that at /prometheus/metrics")
	var samples bytes.Buffer
	for line := range bytes.Lines(page) {
		line = bytes.TrimSpace(line)
		if len(line) == 0 || line[0] == '#' {
			continue
		}
		if line[0] == '[' || line[0] == '<' {
			return nil, notPrometheus
		}
		if end := bytes.IndexAny(line, "{ \t"); keep(usualName(string(line[:max(end, 0)]))) {
			samples.Write(line)
			samples.WriteByte('\n')
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&samples)
	if err != nil {
		return nil, notPrometheus
	}
	series := make(Series)
	for name, family := range families {
		name = usualName(name)
		for _, metric := range family.GetMetric() {
			sample := Sample{make(map[string]string), metric.GetUntyped().GetValue()}
			for _, label := range metric.GetLabel() {
				sample.Labels[label.GetName()] = label.GetValue()
			}
			// The bound also keeps out NaN, and keeps every sum a JSON number.
			if math.Abs(sample.Value) < 1e100 {
				series[name] = append(series[name], sample)
			}
		}
	}
	return series, nil
}

// usualName gives an engine's prefix its colon back, which some exporters and
// gateways turn into an underscore.
func usualName(name string) string {
	if engine, rest, _ := strings.Cut(name, "_"); engine == "sglang" || engine == "vllm" {
		return engine + ":" + rest
	}
	return name
}
