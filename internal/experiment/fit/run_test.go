package fit

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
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

// writeRun returns a run folder that has the records, and the settings of a JSON object.
func writeRun(t *testing.T, settings string, records []metrics.Record) string {
	dir := t.TempDir()
	var lines []byte
	for i, r := range records {
		r.RequestID, r.Window = strconv.Itoa(i), metrics.Steady
		lines = append(append(lines, testenv.Must(json.Marshal(r))...), '\n')
	}
	testenv.WriteFile(t, filepath.Join(dir, "metrics.jsonl"), lines)
	testenv.WriteFile(t, filepath.Join(dir, "run.json"), `{"format_version":1,"command":"replay","settings":`+settings+`}`)
	return dir
}

func runOf(t *testing.T, settings string, records []metrics.Record) *Measurement {
	t.Helper()
	m, err := FromRun(writeRun(t, settings, records), false)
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
	given := stepsOfTen()
	given.Cluster.Simulator.Engine.MaxSeqs = 1
	if got := fitTo(t, runOf(t, "{}", records), given).Worker.ProfileSettings()["max-num-seqs"]; got != "1" {
		t.Errorf("--max-num-seqs is %s, though no two requests were seen to decode at once", got)
	}
}

func TestAHiccupDoesNotSteerTheFit(t *testing.T) {
	records := oneASecond(12)
	records[3] = served(3, 0.150, 0.150)
	expectCost(t, fitTo(t, runOf(t, "{}", records), onlyStepTime()), "step-time", 10*time.Millisecond, 0.01)
}

func TestFailedRequestsAreLoadButTheirTimesAreNotFitted(t *testing.T) {
	records := oneASecond(12)
	for i := 6; i < 12; i++ {
		failed := served(float64(i), 0.1, 0.1)
		failed.SessionID, failed.Status = fmt.Sprint("failed", i), metrics.StatusError
		records = append(records, failed)
	}
	result := fitTo(t, runOf(t, "{}", records), onlyStepTime("max-num-seqs"))
	expectErrors(t, result, 0, 0)
	if result.Measured.MaxRunning != 2 {
		t.Errorf("%d requests run at once, want a failed one beside one that succeeded", result.Measured.MaxRunning)
	}
}

func TestARequestHitsWhatItReallyHit(t *testing.T) {
	// At 0.1 ms a token, a step with the 68 uncached tokens takes 16.8 ms.
	var records []metrics.Record
	for i := range 12 {
		r := served(float64(i), 0.0168, 0.0101)
		r.CachedTokens, r.ExpectedCachedTokens = new(32), new(96)
		records = append(records, r)
	}
	given := stepsOfTen()
	given.Cluster.Simulator.Engine.Cost.Token = 100 * time.Microsecond
	expectErrors(t, fitTo(t, runOf(t, "{}", records), given), 0, 0)
}

func TestAHitOnTheLastReplyIsOfTheSessionsOwnContext(t *testing.T) {
	records := oneASecond(12)
	records[11].SessionID, records[11].InputLength, records[11].CachedTokens = records[10].SessionID, 200, new(104)
	requests := runOf(t, "{}", records).Loads[0].Requests
	if last := len(requests) - 1; requests[last].Base != last-1 || requests[last].After != last-1 || requests[last].Shared != 104 {
		t.Errorf("the second turn is %+v, want it to follow request %d and share 104 tokens of it", requests[last], last-1)
	}
}

func TestOnlyAClosedLoopWaitsForASlowerModel(t *testing.T) {
	// Each request came just after the one before had ended, and takes 50 ms in the model.
	var records []metrics.Record
	for i := range 12 {
		records = append(records, served(0.041*float64(i), 0.008, 0.008))
	}
	for settings, want := range map[string]int{`{"concurrency":1}`: 1, "{}": 2} {
		if got := fitTo(t, runOf(t, settings, records), stepsOfTen("max-num-seqs")).Measured.MaxRunning; got != want {
			t.Errorf("with the settings %s, %d requests run at once, want %d", settings, got, want)
		}
	}
}

func TestEachRankIsAnEngineOfItsOwn(t *testing.T) {
	var records []metrics.Record
	for rank := range 2 {
		for _, r := range oneASecond(12) {
			r.SessionID, r.RoutedRank = fmt.Sprint(r.SessionID, "/", rank), &rank
			records = append(records, r)
		}
	}
	if got := fitTo(t, runOf(t, "{}", records), stepsOfTen()).Measured.MaxRunning; got != 1 {
		t.Errorf("%d requests run at once on ranks that each had one", got)
	}
}

// onWorkers returns so many requests, one a second, on each of some workers.
func onWorkers(counts ...int) (records []metrics.Record) {
	for i, count := range counts {
		for _, r := range oneASecond(count) {
			r.SessionID, r.RoutedInstance = fmt.Sprint(r.SessionID, "/", i), new(fmt.Sprint("http://worker", i))
			records = append(records, r)
		}
	}
	return records
}

func TestOfManyWorkersTheBusiestAreFitted(t *testing.T) {
	if source := runOf(t, "{}", onWorkers(20, 12, 20, 20, 20)).Source; !strings.Contains(source, "80 requests on 4 workers") {
		t.Errorf("the source is %q", source)
	}
}

func TestRequestsThatOutlastTheCutOfALongRunAreNotFitted(t *testing.T) {
	// Each takes 2.5 s, so the last two that are played would have met requests that are not.
	var records []metrics.Record
	for i := range 3010 {
		records = append(records, served(float64(i), 0.5, 0.5))
	}
	load := runOf(t, "{}", records).Loads[0]
	if unfitted := len(load.Requests) - 1 - load.Observations[len(load.Observations)-1].Last; unfitted != 2 {
		t.Errorf("the last %d of %d requests are not fitted, want 2", unfitted, len(load.Requests))
	}
}

func TestScrapesTellOneWorkersSizesAndTheCountOfEngines(t *testing.T) {
	withScrapes := func(dir string) string {
		const row = `{"t_unix":1,"url":"http://worker%d/metrics","block_size":32,"kv_cache_tokens":6400}` + "\n"
		testenv.WriteFile(t, filepath.Join(dir, "scrapes.jsonl"), fmt.Sprintf(row+row+row, 0, 1, 0))
		return dir
	}
	if m := testenv.Must(FromRun(withScrapes(writeRun(t, "{}", onWorkers(12, 12))), false)); m.BlockTokens != 32 || m.PoolTokens != 6400 {
		t.Errorf("blocks of %d tokens and a pool of %d, want 32 and 6400", m.BlockTokens, m.PoolTokens)
	}
	if _, err := FromRun(withScrapes(writeRun(t, "{}", oneASecond(12))), false); err == nil || !strings.Contains(err.Error(), "2 engines") {
		t.Errorf("records that name neither of two engines give %v", err)
	}
}

func TestARunIsRefusedIfMostRepliesWereBuffered(t *testing.T) {
	for buffered, refused := range map[int]bool{6: false, 7: true} {
		records := oneASecond(12)
		for i := range buffered {
			records[i].TPOTS, records[i].EarlyTokens = nil, 4
		}
		if _, err := FromRun(writeRun(t, "{}", records), false); (err != nil) != refused {
			t.Errorf("%d buffered replies of 12 give %v", buffered, err)
		}
	}
}
