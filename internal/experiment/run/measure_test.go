package run

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"testing"

	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestRunsWithoutAFolderGiveTheFiguresOfAWholeRun(t *testing.T) {
	spec := virtualSpec(t, new(Traces), setup.SRR, "rate=3 workers=3 num-gpu-blocks-override=2000 warm-start=true duration=10s timeout=1s retries=1 slo-ttft=200ms event=5s:kill")
	got := testenv.Must(spec.Measure(t.Context()))
	spec.Out = t.TempDir()
	judged := testenv.Must(spec.Judge(t.Context()))
	whole := testenv.Must(Execute(t.Context(), spec, io.Discard))
	if got, want := testenv.Must(json.Marshal([]any{judged.Summary, judged.Analysis})), testenv.Must(json.Marshal([]any{whole.Summary, whole.Analysis})); !bytes.Equal(got, want) {
		t.Errorf("Judge gave\n%s\nwant\n%s", got, want)
	}
	want := whole.Summary.Windows.Steady
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got.SuccessCount == 0 || got.RetryCount == 0 {
		t.Errorf("%d requests succeeded and %d timed out; the test needs some of each", got.SuccessCount, got.ErrorCount)
	}
}
