package worker

import (
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/predict"
)

func TestACostThatStayedPredictedIsUnmeasuredOnLongPrompts(t *testing.T) {
	fit := &Fit{Measured: Range{MaxPrompt: 60_000}}
	basis := Basis{Kind: Fitted, Fit: fit, PredictionError: new(predict.Error)}
	if basis.Under(slices.Values([]int{50_000})).Beyond {
		t.Error("a prompt within the fit's range is beyond it")
	}
	fit.Undetermined = []string{"context-time"}
	long, short := basis.Under(slices.Values([]int{50_000})), basis.Under(slices.Values([]int{5000}))
	if long.Margin() == nil || short.Beyond || !strings.Contains(long.Describe(), "could not tell --context-time") {
		t.Errorf("long prompts give %q, and short ones %q", long.Describe(), short.Describe())
	}
}
