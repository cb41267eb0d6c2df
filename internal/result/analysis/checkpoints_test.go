package analysis_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testrun"
)

func TestAMissingCheckpointIsNotEviction(t *testing.T) {
	var turns []turn
	for session := range 30 {
		at := float64(2 * session)
		turns = append(turns,
			turn{Session: session, At: at, Worker: "a", Input: 1000, Output: 500, TPOT: 0.001},
			turn{Session: session, Turn: 1, At: at + 1, Worker: "a", Input: 1600, Expected: 1500, Cached: 992})
	}
	turns[1].Cached = 0 // it has lost its checkpoint
	// Of the prompts that share a prefix, the second makes its checkpoint, the third hits it, and the fourth has lost it.
	for i, cached := range []int{0, 0, 400, 0} {
		turns = append(turns, turn{Session: 40 + i, At: float64(70 + i), Worker: "a", Shared: 400, HashIDs: "[1,2,3,4]", Expected: min(i, 1) * 400, Cached: cached})
	}
	a := analyze(t, testrun.New(t, 100, testrun.Records(turns...)), analysis.Inputs{})
	if got := a.Reuse; got.LostNoCheckpoint != 29*508+500+400 || got.LostEvicted != 1000+400 {
		t.Errorf("got %+v", got.Tokens)
	}
	if text := strings.Join(a.Findings, " "); !strings.Contains(text, "a larger cache would not help") {
		t.Errorf("the findings are %q", text)
	}
}

func TestTheSimulatorsRequestTimeIsBeforeTheEngine(t *testing.T) {
	run := testrun.New(t, 10, testrun.Records(turn{Worker: "a", At: 2, TTFT: 0.5}))
	config := worker.DefaultConfig()
	config.Engine.Cost.Request, config.Engine.Cost.Prompt = 160*time.Millisecond, 40*time.Millisecond
	run.Cluster = &cluster.Config{Workers: 1, Simulator: &config}
	row := func(at, count float64) schema.ScrapeRow {
		timing := func(seconds float64) *schema.Timing { return &schema.Timing{Sum: count * seconds, Count: count} }
		return schema.ScrapeRow{Unix: testrun.Start + at, URL: "a", Figures: schema.Figures{TTFT: timing(0.5), Queue: timing(0.05), Prefill: timing(0.25)}}
	}
	writeScrapes(t, run, row(0, 0), row(5, 1), row(10, 1))
	f := analyze(t, run, analysis.Inputs{}).FirstToken
	if f == nil || math.Abs(f.BeforeEngineS-0.2) > 1e-6 || *f.OtherS > 1e-6 {
		t.Errorf("got %+v", f)
	}
}
