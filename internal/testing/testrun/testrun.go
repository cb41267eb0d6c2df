// Package testrun writes and reads run folders for tests.
package testrun

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/metrics"
)

// Start is when every run starts, in Unix seconds.
const Start = 1_700_000_000

// A Turn is a successful request of the steady window, in the terms that a test
// cares about. Times count from Start.
type Turn struct {
	// Session is also the arrival's number.
	Session, Turn int
	Worker        string
	At, TTFT      float64
	// TPOT defaults to 10 ms, Input to 1,000 and Output to 11.
	TPOT                     float64
	Input, Output            int
	Cached, Expected, Shared int
	SystemPrompt             int
	HashIDs                  string
}

// ID returns the turn's request id.
func (t Turn) ID() string {
	return wire.RequestID{Session: fmt.Sprint("s", t.Session), Turn: t.Turn + 1, ChatID: fmt.Sprint(t.Turn), Index: t.Turn}.String()
}

// Record returns the turn as a run records it.
func (t Turn) Record() metrics.Record {
	input, output, tpot := cmp.Or(t.Input, 1000), cmp.Or(t.Output, 11), cmp.Or(t.TPOT, 0.01)
	at, latency := Start+t.At, t.TTFT+tpot*float64(output-1)
	r := metrics.Record{
		RequestID: t.ID(), ProxyRequestID: t.ID(), SessionID: fmt.Sprint("s", t.Session), ArrivalIndex: t.Session,
		TurnID: t.Turn + 1, ChatID: metrics.ID(fmt.Sprint(t.Turn)), SourceSessionID: fmt.Sprint(t.Session),
		Window: metrics.Steady, Status: metrics.StatusOK, EndpointURL: "http://router",
		DueUnix: at, DispatchUnix: &at, FirstTokenUnix: new(at + t.TTFT), FinishUnix: new(at + latency),
		TTFTS: &t.TTFT, LatencyS: &latency, TPOTS: &tpot,
		InputLength: input, OutputLength: output, RequestedOutputTokens: output,
		EffectiveInputLength: &input, ActualOutputTokens: &output, CachedTokens: &t.Cached,
		ExpectedCachedTokens: &t.Expected, SharedPrefixTokens: t.Shared, SystemPromptTokens: t.SystemPrompt, TraceHashIDs: json.RawMessage(t.HashIDs),
	}
	if t.Worker != "" {
		r.RoutedInstance = &t.Worker
	}
	return r
}

// Records returns the records of turns.
func Records(turns ...Turn) []metrics.Record {
	records := make([]metrics.Record, len(turns))
	for i, turn := range turns {
		records[i] = turn.Record()
	}
	return records
}

// Fail turns a record into that of an HTTP error.
func Fail(r *metrics.Record, message string) {
	r.Status, r.ErrorKind, r.Error, r.HTTPStatus = metrics.StatusError, new(metrics.KindHTTP), &message, new(500)
	r.FirstTokenUnix, r.TTFTS, r.TPOTS, r.CachedTokens = nil, nil, nil, nil
}

// New writes a finished srr run that is one steady window of so many seconds.
// Each edit may change its manifest.
func New(t testing.TB, seconds float64, records []metrics.Record, edits ...func(*folder.Manifest)) *folder.Run {
	t.Helper()
	run := &folder.Run{Dir: t.TempDir(), Manifest: folder.Manifest{
		FormatVersion: folder.FormatVersion, CommandLine: []string{"turnload", "srr"}, Setup: setup.New(setup.SRR),
		Ending: &folder.Ending{Unix: Start + seconds},
	}}
	run.SteadyS, run.Rate, run.Endpoints, run.Cluster = seconds, 2, []string{"http://router"}, nil
	run.Trace.Name, run.Trace.Digest, run.Trace.BlockSize, run.Trace.Sessions = "test", "digest", 100, 1<<20
	run.Start(time.Unix(Start, 0))
	for _, edit := range edits {
		edit(&run.Manifest)
	}
	if err := run.Save(); err != nil {
		t.Fatal(err)
	}
	Write(t, run.Path(folder.RecordsFile), slices.Values(records))
	return run
}

// SLO returns an edit that sets the SLO.
func SLO(slo metrics.SLO) func(*folder.Manifest) {
	return func(m *folder.Manifest) { m.Targets.SLO = slo }
}

// Write writes rows as JSON Lines.
func Write[T any](t testing.TB, path string, rows iter.Seq[T]) {
	t.Helper()
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	buffered := bufio.NewWriter(file)
	for row := range rows {
		err = errors.Join(err, files.WriteJSONLine(buffered, row))
	}
	if err := errors.Join(err, buffered.Flush(), file.Close()); err != nil {
		t.Fatal(err)
	}
}

// Summary reads the window_summary.json of a run folder.
func Summary(t testing.TB, dir string) verdict.Summary {
	t.Helper()
	summary, err := folder.ReadJSON[verdict.Summary](filepath.Join(dir, folder.SummaryFile))
	if err != nil {
		t.Fatal(err)
	}
	return summary
}
