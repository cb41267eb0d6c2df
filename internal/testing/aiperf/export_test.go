// Package aiperf_test gives turnload's export to the real AIPerf, and measures the two clients side by side.
package aiperf_test

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

func TestMain(m *testing.M) { realtest.Main(m) }

// validate has AIPerf's own model of a row read every line of a file.
const validate = `import sys
from aiperf.common.models.record_models import MetricRecordInfo
for line in open(sys.argv[1]):
    MetricRecordInfo.model_validate_json(line)`

// A lane is a session as AIPerf's page has it.
type lane struct {
	ID, Root string
	Sub      bool
	// Each turn is its start, end, TTFT, latency, input and output, and more.
	Turns [][]float64
}

func TestRealSwimLanesShowTheRun(t *testing.T) {
	bin, weka := realtest.Installed(t, "aiperf/bin"), testenv.Shared(t, "traces/weka")
	run := realtest.Load(t, "replay "+weka+" --sessions 4 --max-turns 10 --shrink 48 --max-output 4 --think-scale 0 --concurrency 2")
	export := t.TempDir()
	realtest.Turnload(t, "report "+run.Dir+" --aiperf "+export)
	realtest.Exits(t, 0, exec.Command(filepath.Join(bin, "python"), "-c", validate, filepath.Join(export, "profile_export.jsonl")))
	realtest.Exits(t, 0, exec.Command(filepath.Join(bin, "aiperf"), "analyze", "swim-lane", export, "--html"))

	sessions := make(map[string][]metrics.Record)
	for _, record := range run.Records {
		sessions[record.SessionID] = append(sessions[record.SessionID], record)
	}
	lanes, slots := readLanes(t, filepath.Join(export, "swim_lane.html"))
	if len(lanes) != len(sessions) || slots != 2 {
		t.Fatalf("AIPerf shows %d sessions in %d slots, want %d in 2", len(lanes), slots, len(sessions))
	}
	subagents := 0
	for _, lane := range lanes {
		records := sessions[lane.ID]
		if len(lane.Turns) != len(records) {
			t.Fatalf("%s has %d turns, want %d", lane.ID, len(lane.Turns), len(records))
		}
		if parent := records[0].ParentSessionID; parent != nil {
			subagents++
			if !lane.Sub || sessions[lane.Root][0].ArrivalIndex != records[0].ArrivalIndex {
				t.Errorf("%s, a subagent of %s, is drawn under %q", lane.ID, *parent, lane.Root)
			}
		}
		for i, r := range records {
			turn := lane.Turns[i]
			got := []float64{1000 * (turn[1] - turn[0]), turn[2], turn[4], turn[5]}
			want := []float64{1000 * (*r.FinishUnix - *r.DispatchUnix), 1000 * *r.TTFTS, float64(r.InputTokens()), float64(r.OutputTokens())}
			for j := range want {
				if math.Abs(got[j]-want[j]) > 0.2 { // the page rounds each time to 0.1 ms
					t.Errorf("%s has the length, TTFT, input and output %v, want %v", r.RequestID, got, want)
				}
			}
		}
	}
	if subagents == 0 {
		t.Error("the run had no subagent")
	}
}

// readLanes reads the data of AIPerf's page, which is gzipped JSON in base64.
func readLanes(t *testing.T, page string) (lanes []lane, slots int) {
	encoded := regexp.MustCompile(`H4sI[A-Za-z0-9+/=]+`).FindString(string(testenv.Must(os.ReadFile(page))))
	var data struct {
		Sessions []lane
		Slots    int `json:"nSlots"`
	}
	unpacked := testenv.Must(gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded))))
	if err := json.NewDecoder(unpacked).Decode(&data); err != nil {
		t.Fatal(err)
	}
	return data.Sessions, data.Slots
}
