package worker

// A Fit says how far an engine profile's settings can be trusted. A run keeps it in run.json.
type Fit struct {
	// Source says where the settings came from, in a sentence.
	Source   string `yaml:"source,omitempty" json:"source"`
	Measured Range  `yaml:"measured,omitempty" json:"measured"`
	Error    Errors `yaml:"error,omitempty" json:"error"`
	// Undetermined has the flags of the costs that the measurements could not tell. With a model, those are
	// only the costs of context, which stay as predicted.
	Undetermined []string `yaml:"undetermined,omitempty" json:"undetermined,omitempty"`
}

// IsMeasured reports whether the profile states any measurement, as one from a fit does. It is false for nil.
func (f *Fit) IsMeasured() bool {
	return f != nil && (f.Measured != Range{} || f.Error.TTFT != nil || f.Error.TPOT != nil)
}

// A Range is the heaviest load on one engine that a fit has seen. What is 0 is unknown.
type Range struct {
	MaxPrompt  int `yaml:"max_prompt,omitempty" json:"max_prompt"`   // in tokens
	MaxRunning int `yaml:"max_running,omitempty" json:"max_running"` // requests in one step
}

// Errors are how far predictions were off on load that the fit did not see, as
// shares of the measured figures. What is nil was not checked.
type Errors struct {
	TTFT *float64 `yaml:"ttft,omitempty" json:"ttft"`
	TPOT *float64 `yaml:"tpot,omitempty" json:"tpot"`
	// Method says which load and which statistic that was.
	Method string `yaml:"method,omitempty" json:"method"`
}
