package fit

import (
	"math"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// onlyStepTime says that a step's fixed time is the worker's only cost. A short request
// then has that time as both its TTFT and its TPOT, so a fit can be worked out by hand.
func onlyStepTime(flags ...string) *setup.Setup {
	return known(append(flags, "token-time", "context-time", "attention-time", "mixed-context-time", "request-time", "prompt-time",
		"max-num-batched-tokens", "async-scheduling")...)
}

func fitTo(t testing.TB, m *Measurement, given *setup.Setup) *Result {
	t.Helper()
	result, err := Fit(t.Context(), m, given)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func tableOf(t *testing.T, rows ...string) *Measurement {
	return testenv.Must(FromTable(testenv.Lines(t, append([]string{"isl,osl,concurrency,ttft_ms,tpot_ms"}, rows...)...), nil))
}

func expectErrors(t *testing.T, result *Result, ttft, tpot float64) {
	t.Helper()
	if result.Error.TTFT == nil || result.Error.TPOT == nil {
		t.Fatalf("an error is not stated: %+v", result.Error)
	}
	if math.Abs(*result.Error.TTFT-ttft) > 0.002 || math.Abs(*result.Error.TPOT-tpot) > 0.002 {
		t.Errorf("the stated errors are %v for TTFT and %v for TPOT, want %v and %v", *result.Error.TTFT, *result.Error.TPOT, ttft, tpot)
	}
}

func expectCost(t *testing.T, result *Result, flag string, want time.Duration, tolerance float64) {
	t.Helper()
	if got, err := time.ParseDuration(result.Worker.ProfileSettings()[flag]); err != nil || math.Abs(float64(got)/float64(want)-1) > tolerance {
		t.Errorf("--%s is %q, want %v", flag, result.Worker.ProfileSettings()[flag], want)
	}
}

func TestATablesErrorIsThatOfItsHighestConcurrency(t *testing.T) {
	// The light rows give steps of 10 ms, which miss the TTFTs of the others by 0.2, 0.5
	// and 0.75, and their TPOTs by 0, 0.2 and 0.6. The medians are stated.
	m := tableOf(t, "100,5,1,10,10", "100,5,2,10,10", "100,5,4,12.5,10", "200,5,4,20,12.5", "300,5,4,40,25")
	expectErrors(t, fitTo(t, m, onlyStepTime()), 0.5, 0.2)
}

func TestWithOneConcurrencyEveryThirdRowIsHeldOut(t *testing.T) {
	m := tableOf(t, "100,5,2,10,10", "200,5,2,10,10", "300,5,2,8,20")
	expectErrors(t, fitTo(t, m, onlyStepTime()), 0.25, 0.5)
}

func TestTPOTIsPerTokenAfterTheFirst(t *testing.T) {
	// Dividing by all tokens would take steps of 24.6, 18.5 and 16.4 ms to explain these.
	result := fitTo(t, tableOf(t, "100,2,1,,12.3", "100,3,2,,12.3", "100,4,4,,12.3"), onlyStepTime())
	expectCost(t, result, "step-time", 12300*time.Microsecond, 0)
	if result.Error.TTFT != nil || *result.Error.TPOT != 0 {
		t.Errorf("the stated errors are %v and %v, want none for TTFT and 0 for TPOT", result.Error.TTFT, *result.Error.TPOT)
	}
}

func TestTheProfileIsFittedToTheHeldOutLoadsToo(t *testing.T) {
	// The error is that of the first row's 10 ms. The others then outvote it.
	result := fitTo(t, tableOf(t, "100,5,1,10,10", "100,5,4,20,20", "200,5,4,20,20", "300,5,4,20,20"), onlyStepTime())
	expectErrors(t, result, 0.5, 0.5)
	expectCost(t, result, "step-time", 20*time.Millisecond, 0.03)
}
