package fit

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

// served returns the only turn of a session, of 100 tokens and a reply of 5. Its times are in seconds.
func served(dispatch, ttft, tpot float64) metrics.Record {
	const origin = 1024
	return metrics.Record{
		SessionID: fmt.Sprint(dispatch), Status: metrics.StatusOK, EndpointURL: "http://worker", InputLength: 100, RequestedOutputTokens: 5,
		DueUnix: origin + dispatch, DispatchUnix: new(origin + dispatch), FirstTokenUnix: new(origin + dispatch + ttft), FinishUnix: new(origin + dispatch + ttft + 4*tpot),
		TTFTS: &ttft, TPOTS: &tpot, LatencyS: new(ttft + 4*tpot),
	}
}

// oneASecond returns so many requests, each of which had the worker to itself, with steps of 10 ms.
func oneASecond(count int) (records []metrics.Record) {
	for i := range count {
		records = append(records, served(float64(i), 0.010, 0.010))
	}
	return records
}

// runOf measures a run folder that has the records, and the settings of a JSON object.
func runOf(t *testing.T, settings string, records []metrics.Record) *Measurement {
	t.Helper()
	dir := t.TempDir()
	var lines []byte
	for i, r := range records {
		r.RequestID, r.Window = strconv.Itoa(i), metrics.Steady
		lines = append(append(lines, testenv.Must(json.Marshal(r))...), '\n')
	}
	testenv.WriteFile(t, filepath.Join(dir, "metrics.jsonl"), lines)
	testenv.WriteFile(t, filepath.Join(dir, "run.json"), `{"format_version":1,"command":"replay","settings":`+settings+`}`)
	m, err := FromRun(dir)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestARunsErrorIsThatOfItsLastThird(t *testing.T) {
	records := oneASecond(8)
	for i := 8; i < 12; i++ {
		records = append(records, served(float64(i), 0.020, 0.0125))
	}
	expectErrors(t, fitTo(t, runOf(t, "{}", records), onlyStepTime()), 0.5, 0.2)
}

func TestARequestDecodesUntilItsLastToken(t *testing.T) {
	// Each first token comes half a step after the last token of the request before.
	var records []metrics.Record
	for i := range 12 {
		records = append(records, served(0.045*float64(i), 0.005, 0.010))
	}
	given := onlyStepTime("step-time")
	given.Engine.Cost.Step, given.Engine.MaxSeqs = 10*time.Millisecond, 1
	if got := fitTo(t, runOf(t, "{}", records), given).Settings["max-num-seqs"]; got != "1" {
		t.Errorf("--max-num-seqs is %s, though no two requests were seen to decode at once", got)
	}
}
