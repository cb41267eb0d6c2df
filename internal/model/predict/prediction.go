// Package predict derives a worker from a model's shape, a GPU and an engine's flags:
// the size of the weights, the KV pool and the costs of a step. docs/models.md gives
// the formulas, and how far they are from published measurements.
package predict

import "github.com/turnload/turnload/internal/model/shape"

// MeasuredPrompt is the longest prompt for which a prediction's error counts as measured.
const MeasuredPrompt = 32_768

// A Prediction is what was derived beside an engine's settings. run.json keeps it, and it is never changed.
type Prediction struct {
	Model *shape.Model `json:"model"`
	GPU   GPU          `json:"gpu"`
	// Weights is the format of most of them, and KV that of the cache.
	Weights shape.Format `json:"weights"`
	KV      shape.Format `json:"kv"`
	// These are for one GPU.
	WeightBytes int64 `json:"weight_bytes"`
	PoolBytes   int64 `json:"pool_bytes"`

	Error Error `json:"error"`
	// Notes say what was assumed, each in a sentence.
	Notes []string `json:"notes,omitempty"`
}

// An Error is how far unfitted predictions for a kind of model were from published measurements.
type Error struct {
	// Kind names the kind, as in "MoE models with MLA".
	Kind string `json:"kind"`
	// Unmeasured, if set, says in a phrase why no measurement covers this worker. The figures are then those of all models, or its kind's if larger.
	Unmeasured string `json:"unmeasured,omitempty"`
	TTFT       Spread `json:"ttft"`
	TPOT       Spread `json:"tpot"`
}

// A Spread holds errors as shares of the measured figures.
type Spread struct {
	Median float64 `json:"median"`
	P90    float64 `json:"p90"`
}
