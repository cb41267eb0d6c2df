package warning

import (
	"fmt"
	"math"
	"strings"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// largeProfileError is the error above which an engine profile says little.
const largeProfileError = 0.15

func (f *facts) beyondProfile() string {
	fit := f.ProfileFit()
	if fit == nil {
		return ""
	}
	var parts []string
	if prompts := f.LongPrompts; prompts.Large() {
		parts = append(parts, fmt.Sprintf("%s of the prompts are well over its %s tokens, and reach %s",
			units.Percent(prompts.Beyond/prompts.All), units.Count(fit.Measured.MaxPrompt), units.Count(int(prompts.Most))))
	}
	if batches := f.analysis.Scraped.LargeBatches; batches.Large() {
		parts = append(parts, fmt.Sprintf("%s of the decoding is in batches well over its %s, and they reach %s",
			units.Percent(batches.Beyond/batches.All), units.Counted(fit.Measured.MaxRunning, "request"), units.Count(int(batches.Most))))
	}
	if len(parts) == 0 {
		return ""
	}
	orWithModel := ""
	if f.Basis.Name == "" {
		orWithModel = ", or with --model-config and --gpu-type"
	}
	return "The load leaves the range in which the engine profile was measured: " + strings.Join(parts, "; ") +
		". Latencies there are extrapolated. Fit the profile on heavier load" + orWithModel + "."
}

func (f *facts) profileInexact() string {
	fit := f.ProfileFit()
	if fit == nil || max(math.Abs(stats.Or(fit.Error.TTFT, 0)), math.Abs(stats.Or(fit.Error.TPOT, 0))) <= largeProfileError {
		return ""
	}
	return fmt.Sprintf("On load that its fit did not see, the engine profile was off by %s in TTFT and %s in TPOT. Expect no better of this prediction.",
		units.Maybe(units.Percent, fit.Error.TTFT), units.Maybe(units.Percent, fit.Error.TPOT))
}
