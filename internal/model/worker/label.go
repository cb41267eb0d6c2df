package worker

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/units"
)

// Label returns the words that must go with every figure of the worker, or "". A nil Basis has none.
func (b *Basis) Label() string {
	switch {
	case b == nil:
		return ""
	case b.Kind == Predicted:
		return "unfitted prediction"
	case b.Kind == UnmeasuredProfile:
		return "unmeasured profile"
	case b.Beyond:
		return "beyond its fit"
	case b.Kind == Fitted && len(b.Overrides) > 0:
		return "changed since its fit"
	}
	return ""
}

// Describe says what the worker is, and what is known of its error. It is "" for a nil Basis.
func (b *Basis) Describe() string {
	if b == nil {
		return ""
	}
	return strings.TrimSpace(b.DescribeWorker() + " " + b.DescribeError())
}

// DescribeWorker is the first sentence of Describe.
func (b *Basis) DescribeWorker() string {
	switch {
	case b.Kind == Predicted:
		return "An unfitted prediction for " + b.Name + "."
	case b.Kind == UnmeasuredProfile:
		return "An unmeasured profile."
	case b.Kind == Fitted && b.Name != "":
		return "A fitted profile of " + b.Name + "."
	case b.Kind == Fitted:
		return "A fitted profile."
	}
	return "The built-in worker, whose default costs and pool are those of an 8B model on one H100."
}

// DescribeError is the rest of Describe.
func (b *Basis) DescribeError() (known string) {
	switch b.Kind {
	case Predicted:
		known = b.describePredictionError()
	case Fitted:
		known = b.describeFitError()
	case UnmeasuredProfile:
		return "It states no measurement, so its error is unknown."
	default:
		return ""
	}
	switch {
	case len(b.Overrides) > 0:
		known = "Its error is unmeasured, since its speed was changed by --" + strings.Join(b.Overrides, ", --") + "."
	case b.Kind == Fitted && b.Beyond:
		known += " Here prompts reach " + units.Count(b.LongestPrompt) + " tokens, so its error is unmeasured."
	case b.Beyond:
		known += " Here prompts reach " + units.Count(b.LongestPrompt) + " tokens, and beyond " + units.Count(b.MeasuredPrompt()) + " its error is unmeasured."
	case b.Kind == Predicted && b.LongestPrompt == 0:
		known += " Beyond " + units.Count(b.MeasuredPrompt()) + " tokens its error is unmeasured."
	}
	return known
}

func (b *Basis) describePredictionError() string {
	e := b.PredictionError
	if e == nil {
		return "Its error is unmeasured."
	}
	whole := func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }
	figures := fmt.Sprintf("were off by %s in TTFT and %s in TPOT at the median (p90: %s and %s), on short prompts.",
		whole(e.TTFT.Median), whole(e.TPOT.Median), whole(e.TTFT.P90), whole(e.TPOT.P90))
	if e.Unmeasured != "" {
		return "Its error is unmeasured: " + e.Unmeasured + ". Other predictions " + figures
	}
	return "Predictions for " + e.Kind + " " + figures
}

func (b *Basis) describeFitError() string {
	if b.Fit == nil {
		return "It states no error."
	}
	var offBy []string
	for _, e := range []struct {
		name  string
		share *float64
	}{{"TTFT", b.Fit.Error.TTFT}, {"TPOT", b.Fit.Error.TPOT}} {
		if e.share != nil {
			offBy = append(offBy, units.Percent(math.Abs(*e.share))+" in "+e.name)
		}
	}
	text := "It states no error"
	if offBy != nil {
		text = "On held-out load it was off by " + strings.Join(offBy, " and ")
	}
	if b.MeasuredPrompt() > 0 {
		text += ", with prompts of up to " + units.Count(b.MeasuredPrompt()) + " tokens"
	}
	if b.keepsPrediction() {
		text += ". It could not tell --" + strings.Join(b.Fit.Undetermined, " or --") + ", and keeps the prediction"
	}
	return text + "."
}

// Advice says what a fit would add, and leads up to the FitCommand. It is "" for a worker that needs none.
func (b *Basis) Advice() string {
	if b == nil || b.Kind != Predicted && b.Kind != UnmeasuredProfile {
		return ""
	}
	const gain = "In five minutes on one real worker, a fit measures its costs and its pool, also on long prompts, and states its own error."
	if b.FitCommand == "" {
		return gain + " 'turnload sim' printed the command when it started."
	}
	return gain + " On that worker's host, run:"
}

// WhyNoVerdict says why a load is FarBeyond what the worker can tell, and what to do. It is "" if it is not.
func (b *Basis) WhyNoVerdict() string {
	if b == nil || !b.FarBeyond {
		return ""
	}
	return fmt.Sprintf("the engine profile was fitted on prompts of up to %s tokens and names no model, so it cannot tell what prompts of up to %s cost; "+
		"fit it again with --model-config and --gpu-type, or on prompts that long", units.Count(b.MeasuredPrompt()), units.Count(b.LongestPrompt))
}

// Lines returns all that the basis has to say of itself. There are none for a nil Basis.
func (b *Basis) Lines() []string { return b.linesAround() }

func (b *Basis) linesAround(figures ...string) []string {
	if b == nil {
		return figures
	}
	lines := slices.Concat([]string{b.Describe()}, figures, []string{b.Advice()})
	if b.FitCommand != "" {
		lines = append(lines, "  "+b.FitCommand)
	}
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
}

// Lines describes the worker before it is used: its basis, which may be nil, its memory and its speed, and what was assumed.
func (c *Config) Lines(basis *Basis) []string {
	memory := "The KV pool holds " + units.Count(c.Engine.PoolTokens()) + " tokens"
	if c.Ranks > 1 {
		memory = "Each rank's KV pool holds " + units.Count(c.Engine.PoolTokens()) + " tokens"
	}
	var notes []string
	if p := c.Prediction; p != nil {
		memory += ", beside " + units.Number(float64(p.WeightBytes)/(1<<30)) + " GiB of weights on each GPU"
		notes = slices.Concat(p.Model.Notes, p.Notes)
	}
	return basis.linesAround(append([]string{memory + ". " + c.describeSpeed()}, notes...)...)
}
