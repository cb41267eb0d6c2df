package serve

import (
	"bytes"
	"maps"
	"net/http"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

// Metrics is a page of Prometheus series. Samples that are added under one name
// form one family, and must differ in their labels. The zero value is an empty page.
type Metrics struct{ families []*dto.MetricFamily }

// Labels tell the samples of one family apart.
type Labels map[string]string

// A Histogram counts values by the first of its rising Bounds that they do not
// exceed. Count and Sum also cover the values above the last bound.
type Histogram struct {
	Bounds []float64
	Counts []int64
	Count  int64
	Sum    float64
}

// Gauge adds a sample of a value that can fall.
func (m *Metrics) Gauge(name, help string, value float64, labels ...Labels) {
	m.add(name, help, dto.MetricType_GAUGE, labels).Gauge = &dto.Gauge{Value: &value}
}

// Counter adds a sample of a value that only rises.
func (m *Metrics) Counter(name, help string, value float64, labels ...Labels) {
	m.add(name, help, dto.MetricType_COUNTER, labels).Counter = &dto.Counter{Value: &value}
}

// Histogram adds a copy of a histogram.
func (m *Metrics) Histogram(name, help string, h Histogram, labels ...Labels) {
	histogram := &dto.Histogram{SampleCount: new(uint64(h.Count)), SampleSum: &h.Sum}
	var seen uint64
	for i, bound := range h.Bounds {
		seen += uint64(h.Counts[i])
		histogram.Bucket = append(histogram.Bucket, &dto.Bucket{UpperBound: &bound, CumulativeCount: new(seen)})
	}
	m.add(name, help, dto.MetricType_HISTOGRAM, labels).Histogram = histogram
}

func (m *Metrics) add(name, help string, kind dto.MetricType, labels []Labels) *dto.Metric {
	i := slices.IndexFunc(m.families, func(f *dto.MetricFamily) bool { return f.GetName() == name })
	if i < 0 {
		i = len(m.families)
		m.families = append(m.families, &dto.MetricFamily{Name: &name, Help: &help, Type: &kind})
	}
	sample := new(dto.Metric)
	for _, set := range labels {
		for _, label := range slices.Sorted(maps.Keys(set)) {
			sample.Label = append(sample.Label, &dto.LabelPair{Name: &label, Value: new(set[label])})
		}
	}
	m.families[i].Metric = append(m.families[i].Metric, sample)
	return sample
}

// Text returns the page in Prometheus's text format.
func (m *Metrics) Text() []byte {
	var page bytes.Buffer
	for _, family := range m.families {
		_, _ = expfmt.MetricFamilyToText(&page, family) // a buffer takes all, and no family is empty
	}
	return page.Bytes()
}

// SendMetrics answers with a page of metrics.
func (c *Call) SendMetrics(m *Metrics) {
	c.Send(http.StatusOK, string(expfmt.NewFormat(expfmt.TypeTextPlain)), m.Text())
}
