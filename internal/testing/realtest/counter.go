package realtest

import (
	"net/http"
	"slices"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Counter returns the sum of a server's counters or gauges of one name that have all the
// labels given as NAME=VALUE, or 0 if it has none yet. It shares no code with turnload's
// scraper, so that the two can be compared.
func Counter(t testing.TB, serverURL, name string, labels ...string) float64 {
	t.Helper()
	response, err := http.Get(serverURL + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s/metrics: %s, %v", serverURL, response.Status, err)
	}
	sum := 0.0
	for _, series := range families[name].GetMetric() {
		matched := 0
		for _, label := range series.GetLabel() {
			if slices.Contains(labels, label.GetName()+"="+label.GetValue()) {
				matched++
			}
		}
		if matched == len(labels) {
			sum += series.GetCounter().GetValue() + series.GetGauge().GetValue()
		}
	}
	return sum
}

// ShadowTokens starts a proxy before a worker, and returns the size in tokens of
// its shadow caches for all that worker's ranks.
func ShadowTokens(t testing.TB, workerURL string) float64 {
	const address = "127.0.0.1:9300"
	proxy := Start(t, Shell("exec turnload proxy --block-size 1 --listen "+address+" --worker "+workerURL), "http://"+address+"/health")
	defer proxy.Stop()
	return Counter(t, "http://"+address, "turnload_proxy_worker_shadow_blocks")
}
