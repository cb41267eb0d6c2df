package fit

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

const trueWorker = "step-time=14ms token-time=90us context-time=80us "

// simulate plays the built-in workload in virtual time, with flags as KEY=VALUE.
func simulate(t *testing.T, flags string) *verdict.Result {
	s := setup.New(setup.SRR)
	for flag := range strings.FieldsSeq("virtual=true salt=a duration=4m max-output=100 out=" + t.TempDir() + " " + flags) {
		key, value, _ := strings.Cut(flag, "=")
		if err := s.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	if err := run.Resolve(&s, func(string) string { return "" }); err != nil {
		t.Fatal(err)
	}
	return testenv.Must(run.Execute(t.Context(), testenv.Must(new(run.Traces).Load(t.Context(), s)), io.Discard))
}

// recordingOf returns what a recorder would have kept of a run's times and usage, after an edit of each row.
func recordingOf(t *testing.T, r *verdict.Result, edit func(number int, row *recording.Row)) string {
	var lines []string
	for record := range r.Run.Records(folder.RecordsFile) {
		if record.Status != metrics.StatusOK {
			continue
		}
		row := recording.Row{
			Version: recording.Version, Start: *record.DispatchUnix, ServiceS: *record.LatencyS, TTFTS: record.TTFTS, Status: 200, Outcome: "finished",
			InputTokens: record.EffectiveInputLength, CachedTokens: record.CachedTokens, OutputTokens: record.ActualOutputTokens,
			Session: recording.Hash(xxhash.Sum64String(record.SessionID)), Model: 1,
		}
		edit(len(lines), &row)
		lines = append(lines, string(testenv.Must(json.Marshal(row))))
	}
	return testenv.Lines(t, lines...)
}

func asItIs(int, *recording.Row) {}

func TestAFitOfARecordingPredictsLoadThatItDidNotSee(t *testing.T) {
	testenv.Long(t)
	// Requests that were not streamed have no first token, but are load all the same.
	path := recordingOf(t, simulate(t, trueWorker+"workers=1 rate=0.3"), func(number int, row *recording.Row) {
		if number%5 == 0 {
			row.TTFTS = nil
		}
	})
	given := workerWith(t, "num-gpu-blocks-override=26624")
	result := fitTo(t, testenv.Must(FromTraffic(t.Context(), path, setup.New(setup.Report), given)), given)
	var profile strings.Builder
	if err := result.Worker.Profile(result.Fit).Write(&profile); err != nil {
		t.Fatal(err)
	}
	const heavier = " workers=3 rate=1.8 seed=7"
	want := simulate(t, trueWorker+heavier).Summary.Windows.Steady
	got := simulate(t, "engine-profile="+testenv.WriteFile(t, filepath.Join(t.TempDir(), "worker.yaml"), profile.String())+heavier).Summary.Windows.Steady
	for name, pair := range map[string][2]*float64{"mean TTFT": {got.TTFT.Mean, want.TTFT.Mean}, "TTFT p90": {got.TTFT.P90, want.TTFT.P90}, "mean TPOT": {got.TPOT.Mean, want.TPOT.Mean}} {
		off := *pair[0] / *pair[1] - 1
		if t.Logf("%s: %+.1f%%", name, 100*off); math.Abs(off) > 0.1 {
			t.Errorf("the %s is %.4f s, want %.4f", name, *pair[0], *pair[1])
		}
	}
}

func TestOnlyTheTrafficOfOneEngineIsFitted(t *testing.T) {
	for _, c := range []struct {
		cluster, known string
		edit           func(int, *recording.Row)
		want           string
	}{
		{"workers=1 rate=1", "", asItIs, "<nil>"},
		{"workers=1 rate=0.6 engine=sglang", "", asItIs, "<nil>"},
		{"workers=1 rate=0.6 prompt-time=10ms", "", asItIs, "<nil>"},
		{"workers=1 rate=0.6 long-prefill-token-threshold=512", "long-prefill-token-threshold=512", asItIs, "<nil>"},
		{"workers=2 rate=1.2", "", asItIs, "not the traffic of one engine"},
		{"workers=8 rate=1.2 policy=round_robin", "", asItIs, "not the traffic of one engine"},
		{"workers=1 rate=0.2", "", func(number int, row *recording.Row) { row.Model += recording.Hash(number % 2) }, `2 models ("model1" has`},
		{"workers=1 rate=0.2", "", func(_ int, row *recording.Row) { row.TTFTS = nil }, "first token for 0 requests"},
	} {
		path := recordingOf(t, simulate(t, trueWorker+c.cluster), c.edit)
		if _, err := FromTraffic(t.Context(), path, setup.New(setup.Report), workerWith(t, c.known)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: the error is %v, want %s", c.cluster, err, c.want)
		}
	}
}
