package route

// UnifiedOptions are the options of the Unified policy, beside those of LMetric.
type UnifiedOptions struct {
	OverloadFactor float64 `json:"overload_factor" flag:"overload-factor" range:"1e-9..1e9" help:"unified: move a session when its worker has more than this multiple of the mean requests"`
}

func defaultUnifiedOptions() UnifiedOptions { return UnifiedOptions{OverloadFactor: 2} }
