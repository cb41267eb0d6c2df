package aiperf

import (
	"bytes"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

func export(t *testing.T, records []metrics.Record, edits ...func(*folder.Manifest)) (text string, rows []row) {
	t.Helper()
	var out bytes.Buffer
	run := testrun.New(t, 10, records, edits...)
	if err := Write(&out, run, run.Simulated); err != nil {
		t.Fatal(err)
	}
	text = out.String()
	for row, err := range files.ReadJSONLines(&out, func(*row) error { return nil }) {
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, row)
	}
	return text, rows
}

func TestRowHasAIPerfsKeysAndUnits(t *testing.T) {
	records := testrun.Records(testrun.Turn{Session: 7, Turn: 1, At: 1.000001, TTFT: 0.07, Cached: 512})
	records[0].DueUnix -= 0.5
	got, _ := export(t, records)
	want := `{"metadata":{"session_num":7,"x_request_id":"s7:2:1:1","x_correlation_id":"s7","conversation_id":"7","turn_index":1,` +
		`"root_correlation_id":"s7","agent_depth":0,"credit_issued_ns":1700000000500001000,"request_start_ns":1700000001000001000,` +
		`"request_end_ns":1700000001170001000,"worker_id":"turnload","record_processor_id":"turnload","benchmark_phase":"profiling","was_cancelled":false},` +
		`"metrics":{"time_to_first_token":{"value":70,"unit":"ms"},"request_latency":{"value":170,"unit":"ms"},"inter_token_latency":{"value":10,"unit":"ms"},` +
		`"input_sequence_length":{"value":1000,"unit":"tokens"},"output_sequence_length":{"value":11,"unit":"tokens"},` +
		`"usage_prompt_cache_read_tokens":{"value":512,"unit":"tokens"}}}` + "\n"
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestOnlySuccessesOfTheSteadyWindowCount(t *testing.T) {
	records := testrun.Records(make([]testrun.Turn, 5)...)
	testrun.Fail(&records[0], "no room")
	records[1].Status = metrics.StatusCancelled
	records[2].Status, records[2].DispatchUnix, records[2].FinishUnix = metrics.StatusSkipped, nil, nil
	records[3].Window = metrics.Drain
	records[4].CachedTokens = nil
	_, rows := export(t, records, func(m *folder.Manifest) { m.Simulated = true })
	if len(rows) != 4 {
		t.Fatalf("%d rows, want all but the skipped turn", len(rows))
	}
	failed, cancelled, drained, uncounted := rows[0], rows[1], rows[2], rows[3]
	if failed.Error == nil || failed.Error.Message != "no room" || *failed.Error.Code != 500 || failed.Metrics != (figures{}) {
		t.Errorf("the failure is %+v", failed)
	}
	if !cancelled.Metadata.Cancelled || cancelled.Metrics != (figures{}) {
		t.Errorf("the cancelled request is %+v", cancelled)
	}
	if drained.Metadata.Phase != "warmup" {
		t.Errorf("the drain is in the phase %s", drained.Metadata.Phase)
	}
	if uncounted.Metrics.Cached != nil || !strings.Contains(uncounted.Metadata.Client, "simulated") {
		t.Errorf("the simulated request without a cached count is %+v", uncounted)
	}
}

func TestASuccessOnARetrySpansItsTurn(t *testing.T) {
	records := testrun.Records(testrun.Turn{At: 3, TTFT: 0.07})
	records[0].Attempt, records[0].SinceFirstAttemptS = 2, 2
	_, rows := export(t, records)
	when, got := rows[0].Metadata, rows[0].Metrics
	if got.TTFT.Value != 2070 || got.Latency.Value != 2170 || when.EndNS-when.StartNS != 2170e6 || when.DueNS != when.StartNS {
		t.Errorf("TTFT %v and latency %v in %+v", got.TTFT, got.Latency, when)
	}
}

func TestSubagentFindsItsRootWhicheverRecordComesFirst(t *testing.T) {
	records := testrun.Records(testrun.Turn{Session: 3}, testrun.Turn{Session: 2}, testrun.Turn{Session: 1}, testrun.Turn{Session: 4})
	records[0].ParentSessionID = new("s2")
	records[1].ParentSessionID = new("s1")
	records[3].ParentSessionID = new("s4") // damaged, and must not hang
	_, rows := export(t, records)
	for i, depth := range []int{2, 1, 0} {
		if got := rows[i].Metadata; got.Root != "s1" || got.Depth != depth {
			t.Errorf("%s is %d below %s, want %d below s1", got.Session, got.Depth, got.Root, depth)
		}
	}
}
