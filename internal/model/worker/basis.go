package worker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/model/predict"
	"github.com/turnload/turnload/internal/units"
)

// A BasisKind says what a simulated worker's speed rests on.
type BasisKind string

// The kinds of basis.
const (
	BuiltIn           BasisKind = "built_in"
	Predicted         BasisKind = "predicted"          // from a model's config and a GPU, without a fit
	UnmeasuredProfile BasisKind = "unmeasured_profile" // an engine profile that states no measurement and names no model
	Fitted            BasisKind = "fitted"
)

// A Basis says how far the figures of a simulated worker may be trusted. Results
// keep it, and the simulator tells it to its clients, so its keys are part of those formats.
type Basis struct {
	Kind BasisKind `json:"basis"`
	// Name has the model, the GPUs and the precision, if the worker has a model.
	Name string `json:"name,omitempty"`
	// PredictionError is that of unfitted predictions for the worker's kind of model, if it has a model.
	PredictionError *predict.Error `json:"prediction_error,omitempty"`
	Fit             *Fit           `json:"fit,omitempty"`
	// Overrides are those of the Config. With any, the errors above are of another worker.
	Overrides []string `json:"overrides,omitempty"`
	// PromptLimit, unless 0, is the longest prompt of which a fit without a model can speak.
	PromptLimit int `json:"prompt_limit,omitempty"`
	// FitCommand is a line for a shell that would fit the worker. It is known only where the worker was set up.
	FitCommand string `json:"fit_command,omitempty"`

	// Under sets the rest. Beyond reports prompts longer than those on which the
	// error was measured, and FarBeyond so many over the PromptLimit that no figure holds.
	LongestPrompt int  `json:"longest_prompt,omitempty"`
	Beyond        bool `json:"beyond_measured"`
	FarBeyond     bool `json:"far_beyond_measured"`
}

// A fit without a model speaks of prompts up to so many times its longest: blindReach
// if it could not tell what a context costs, and else reach. Attention grows with the square.
const blindReach, reach = 2, 4

// Basis returns that of the worker, whatever its load.
func (c *Config) Basis() Basis {
	b := Basis{Kind: BuiltIn, Overrides: c.Overrides}
	if c.Profile != nil {
		b.Kind = UnmeasuredProfile
	}
	if p := c.Prediction; p != nil {
		b.Kind, b.PredictionError = Predicted, &p.Error
		b.Name = fmt.Sprintf("%s on %s (%s weights, %s KV)", c.modelName(), units.Counted(c.GPUs(), p.GPU.Name+" GPU"), p.Weights, p.KV)
	}
	if fit := c.Profile; fit.IsMeasured() {
		b.Kind, b.Fit = Fitted, fit
		if c.Prediction == nil {
			b.PromptLimit = reach * fit.Measured.MaxPrompt
			if c.lacksCost("attention-time", c.Engine.Cost.Attention) || c.lacksCost("context-time", c.Engine.Cost.Context) {
				b.PromptLimit = blindReach * fit.Measured.MaxPrompt
			}
		}
	}
	return b
}

// lacksCost reports a cost that neither the fit nor a flag has told. A fit of an earlier release left it at 0.
func (c *Config) lacksCost(flag string, cost time.Duration) bool {
	return cost == 0 || slices.Contains(c.Profile.Undetermined, flag) && !slices.Contains(c.Overrides, flag)
}

// modelName returns the last part of --model-config that names something, or else the config's model_type.
func (c *Config) modelName() string {
	parts := strings.FieldsFunc(c.Deployment.ModelConfig, func(r rune) bool { return r == '/' || r == '\\' })
	// In Hugging Face's cache, a revision's folder lies between the model's and its files.
	if i := slices.Index(parts, "snapshots"); i > 0 {
		parts = parts[:i]
	}
	for _, part := range slices.Backward(parts) {
		name := strings.TrimSuffix(strings.TrimSuffix(part, ".json"), "config")
		if name = strings.Trim(strings.TrimPrefix(name, "models--"), "._-"); name != "" {
			return strings.ReplaceAll(name, "--", "/")
		}
	}
	return cmp.Or(c.Prediction.Model.Type, "a model")
}

// Under returns the basis for a load with prompts of these lengths.
func (b Basis) Under(prompts iter.Seq[int]) *Basis {
	var long, far Excess
	for prompt := range prompts {
		long.Add(float64(prompt), 1, b.MeasuredPrompt())
		far.All += float64(prompt)
		if b.PromptLimit > 0 && prompt > b.PromptLimit {
			far.Beyond += float64(prompt) // by tokens, since a few long prompts can be most of the work
		}
	}
	b.LongestPrompt, b.FarBeyond = int(long.Most), far.Large()
	b.Beyond = long.Large() || b.FarBeyond || (b.Kind == Predicted || b.keepsPrediction()) && b.LongestPrompt > predict.MeasuredPrompt
	return &b
}

// OrBeyond joins the bases of two runs, either of which may be nil. It returns b, unless only the other is Beyond.
func (b *Basis) OrBeyond(other *Basis) *Basis {
	if b == nil || other != nil && other.Beyond && !b.Beyond {
		return other
	}
	return b
}

// MeasuredPrompt returns the longest prompt on which the worker's error was measured, or 0 if that is unknown.
func (b *Basis) MeasuredPrompt() int {
	switch {
	case b.Fit != nil:
		return b.Fit.Measured.MaxPrompt
	case b.Kind == Predicted:
		return predict.MeasuredPrompt
	}
	return 0
}

const (
	// A load has left the range of a fit if more than mostBeyondRange of
	// it is over rangeMargin times the heaviest that was measured.
	rangeMargin     = 1.25
	mostBeyondRange = 0.05
)

// An Excess counts how much of a load lies beyond a limit, which is 0 if unknown.
type Excess struct{ Beyond, All, Most float64 }

// Add counts a value with a weight.
func (x *Excess) Add(value, weight float64, limit int) {
	x.All += weight
	x.Most = max(x.Most, value)
	if limit > 0 && value > rangeMargin*float64(limit) {
		x.Beyond += weight
	}
}

// Large reports whether enough of the load is beyond the limit to affect a prediction.
func (x *Excess) Large() bool { return x.Beyond > mostBeyondRange*x.All }

// Public returns the basis as the simulator tells it to its clients. A fit's Source is left out, since it names hosts and files.
func (b Basis) Public() json.RawMessage {
	if b.Fit != nil {
		b.Fit = new(*b.Fit)
		b.Fit.Source = ""
	}
	text, _ := json.Marshal(b) // its numbers are finite
	return text
}

// LeastTrusted reads what simulators have told of themselves, and returns the basis
// that says least. It returns nil if none is other than built in. clean makes a server's words fit to show.
func LeastTrusted(told []string, clean func(string) string) *Basis {
	for _, kind := range []BasisKind{UnmeasuredProfile, Predicted, Fitted} {
		for _, text := range told {
			var b Basis
			if json.Unmarshal([]byte(text), &b) != nil || b.Kind != kind || !b.isWhole() {
				continue
			}
			b.FitCommand = "" // a server gets no say in what a user runs
			b.Name, b.Overrides = clean(b.Name), strings.Fields(clean(strings.Join(b.Overrides, " ")))
			if e := b.PredictionError; e != nil {
				e.Kind, e.Unmeasured = clean(e.Kind), clean(e.Unmeasured)
			}
			if b.Fit != nil {
				b.Fit = &Fit{Measured: b.Fit.Measured, Error: Errors{TTFT: b.Fit.Error.TTFT, TPOT: b.Fit.Error.TPOT}}
			}
			return &b
		}
	}
	return nil
}

func (b *Basis) isWhole() bool {
	return (b.Kind == Fitted) == (b.Fit != nil) && (b.Kind != Predicted || b.PredictionError != nil)
}

// keepsPrediction reports a fit that left a cost of context as it was predicted.
func (b *Basis) keepsPrediction() bool {
	return b.PredictionError != nil && b.Fit != nil && len(b.Fit.Undetermined) > 0
}
