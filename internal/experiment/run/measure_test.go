package run

import (
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestMeasureGivesTheSteadyWindowOfAWholeRun(t *testing.T) {
	s := setup.New(setup.SRR)
	settings := "virtual=true salt=s rate=3 workers=3 num-gpu-blocks-override=2000 warm-start=true duration=10s timeout=1s slo-ttft=200ms"
	for setting := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(setting, "=")
		if err := s.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	s.Out = filepath.Join(t.TempDir(), "run")
	if err := Resolve(&s, os.Getenv); err != nil {
		t.Fatal(err)
	}
	spec := testenv.Must(new(Traces).Load(t.Context(), s))
	got := testenv.Must(spec.Measure(t.Context()))
	want := testenv.Must(Execute(t.Context(), spec, io.Discard)).Summary.Windows.Steady
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got.SuccessCount == 0 || got.ErrorCount == 0 {
		t.Errorf("%d requests succeeded and %d timed out; the test needs some of each", got.SuccessCount, got.ErrorCount)
	}
}
