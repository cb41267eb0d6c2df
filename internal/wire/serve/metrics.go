package serve

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
)

// Metrics collects values that are read from a server's state at each scrape.
// Samples of one name must differ in their labels.
type Metrics []prometheus.Metric

// Labels tell the samples of one name apart.
type Labels = prometheus.Labels

// Gauge adds a sample of a value that can fall.
func (m *Metrics) Gauge(name, help string, value float64, labels ...Labels) {
	*m = append(*m, prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.GaugeValue, value))
}

// Counter adds a sample of a value that only rises.
func (m *Metrics) Counter(name, help string, value float64, labels ...Labels) {
	*m = append(*m, prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.CounterValue, value))
}

func describe(name, help string, labels []Labels) *prometheus.Desc {
	return prometheus.NewDesc(name, help, nil, ValidLabels(labels...))
}

// ValidLabels joins sets of labels, and replaces invalid UTF-8 in their values.
// A path or a model's name may hold some, and Prometheus's library panics on it.
func ValidLabels(sets ...Labels) Labels {
	joined := make(Labels)
	for _, set := range sets {
		for name, value := range set {
			joined[name] = strings.ToValidUTF8(value, "\uFFFD")
		}
	}
	return joined
}

// Describe announces nothing, so that the series may change from scrape to scrape.
func (m Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect hands over the samples.
func (m Metrics) Collect(samples chan<- prometheus.Metric) {
	for _, sample := range m {
		samples <- sample
	}
}

// SendMetrics answers with the collectors' series in Prometheus's text format.
func (c *Call) SendMetrics(collectors ...prometheus.Collector) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors...)
	families, err := registry.Gather()
	if err != nil {
		c.Fail(http.StatusInternalServerError, err.Error())
		return
	}
	var page bytes.Buffer
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(&page, family) // a buffer takes all, and no family is empty
	}
	c.Send(http.StatusOK, string(expfmt.NewFormat(expfmt.TypeTextPlain)), page.Bytes())
}
