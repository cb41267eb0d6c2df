package route

// LMetricOptions are the options of the LMetric policy.
type LMetricOptions struct {
	// CountNewRequest makes the cache count on an idle worker too.
	CountNewRequest bool `json:"lmetric_plus_one" flag:"lmetric-plus-one" help:"lmetric, unified: multiply by requests + 1"`
}

func defaultLMetricOptions() LMetricOptions { return LMetricOptions{} }
