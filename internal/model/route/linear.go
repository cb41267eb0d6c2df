package route

// LinearOptions are the options of the Linear policy.
type LinearOptions struct {
	Alpha float64 `json:"alpha" flag:"alpha" range:"0..1e9" help:"linear: what a cached token is worth, in tokens of load"`
}

func defaultLinearOptions() LinearOptions { return LinearOptions{Alpha: 1} }
