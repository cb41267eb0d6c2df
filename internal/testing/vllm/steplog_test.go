package vllm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

// oneRank stands for the rank of a server that has no others.
const oneRank = -1

// A step is a row of the plugin's log, beside the worker's own row for it.
type step struct {
	schema.Step
	DoneUnix float64 `json:"t_done_unix"`
	ran      workerStep
}

type workerStep struct {
	Start, End float64
	Tokens     map[string]int
}

// readRows reads a log that is still being written.
func readRows[T any](t testing.TB, path string) (rows []T) {
	t.Helper()
	data, _ := os.ReadFile(path) // it appears with its first row
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var row T
		if err := json.Unmarshal(line, &row); err != nil {
			t.Fatalf("%s: %v in %s", path, err, line)
		}
		rows = append(rows, row)
	}
	return rows
}

// path returns the path of a rank's log of one kind: "engine" or "kv".
func (e engine) path(kind string, rank int) string {
	if rank == oneRank {
		return filepath.Join(e.logs, fmt.Sprintf("%s_%d.jsonl", kind, e.index))
	}
	return filepath.Join(e.logs, fmt.Sprintf("%s_%d_rank%d.jsonl", kind, e.index, rank))
}

// steps waits until the log of an idle rank is whole. It checks that the steps
// logged are those that the worker has run since it started, and returns them.
func (e engine) steps(t testing.TB, rank int) []step {
	t.Helper()
	var steps []step
	var ran []workerStep
	testenv.Eventually(t, "as many steps as the worker ran", func() bool {
		steps = readRows[step](t, e.path("engine", rank))
		ran = readRows[workerStep](t, filepath.Join(e.workerLogs, fmt.Sprintf("worker_%d.jsonl", max(0, rank))))
		working := 0
		for _, s := range steps {
			working += min(1, s.TotalTokens) // the worker does not run a step that only preempts
		}
		return working == len(ran)
	})
	for i := range steps {
		s := &steps[i]
		if s.TotalTokens > 0 {
			s.ran, ran = ran[0], ran[1:]
		}
		logged := make(map[string]int)
		for _, part := range s.Requests {
			logged[part.ID] = part.Tokens
		}
		if s.StepID != int64(i) || !maps.Equal(logged, s.ran.Tokens) || s.DoneUnix < s.ran.End-0.001 {
			t.Fatalf("step %d is logged as %+v", i, *s)
		}
	}
	if strings.Contains(e.Output(), "turnload step log") {
		t.Error("the plugin warned")
	}
	return steps
}

// A history sums up the steps of one request.
type history struct {
	prefill, decode              int // tokens
	admitted, preempted, resumed int
}

func historyOf(steps []step, record metrics.Record) (h history) {
	for _, s := range steps {
		for _, part := range s.Requests {
			if !strings.Contains(part.ID, record.RequestID+"-") {
				continue
			}
			if part.Phase == schema.PhasePrefill {
				h.prefill += part.Tokens
			} else {
				h.decode += part.Tokens
			}
			if part.New {
				h.admitted++
			}
			if part.Resumed {
				h.resumed++
			}
		}
		if slices.ContainsFunc(s.PreemptedIDs, func(id string) bool { return strings.Contains(id, record.RequestID+"-") }) {
			h.preempted++
		}
	}
	return h
}

// checkHistories checks that the steps hold just the tokens that the usage of each success says were computed.
func checkHistories(t testing.TB, steps []step, records ...metrics.Record) {
	t.Helper()
	for _, record := range records {
		usage := recorded(record)
		// The last step of a prefill makes the first token.
		want := history{prefill: usage.prompt - usage.cached, decode: usage.generated - 1, admitted: 1}
		if got := historyOf(steps, record); record.Status == metrics.StatusOK && got != want {
			t.Errorf("%s: the steps have %+v, and its usage says %+v", record.RequestID, got, want)
		}
	}
}

// checkPrefillTimes checks that the steps with a long prefill last as long as the worker
// slept for them. A busy machine delays some wake-ups, hence the median.
func checkPrefillTimes(t testing.TB, steps []step) {
	t.Helper()
	var shares []float64
	for i, s := range steps[:len(steps)-1] {
		if steps[i+1].Unix < s.DoneUnix-0.001 {
			t.Errorf("step %d starts before the one before it ends", i+1)
		}
		if s.PrefillTokens >= 4000 {
			shares = append(shares, (s.DoneUnix-s.Unix)/(s.ran.End-s.ran.Start))
		}
	}
	if len(shares) < 4 {
		t.Fatalf("only %d long prefills", len(shares))
	}
	slices.Sort(shares)
	// Charged to a neighbour, they would have about a tenth.
	if median := shares[len(shares)/2]; median < 0.7 || median > 1.7 {
		t.Errorf("long prefills were charged %.2f of their time", shares)
	}
}

// checkJoined checks that the report finds every success in the step logs, and skips earlier runs.
func checkJoined(t testing.TB, run realtest.Run, logs string) {
	t.Helper()
	joined := analyze(t, run, "--engine-logs "+logs).Logs
	if joined.Steps == nil || joined.KVSnapshots == nil {
		t.Fatalf("the report did not read the logs: %+v", joined)
	}
	if joined.Steps.Uncovered+joined.Steps.Unjoined+joined.Steps.Unreadable+joined.KVSnapshots.Unreadable > 0 {
		t.Errorf("steps: %+v, snapshots: %+v", *joined.Steps, *joined.KVSnapshots)
	}
}

// idlePool waits for a snapshot of a rank that is later than all of a run, and shows no block held.
func (e engine) idlePool(t testing.TB, rank int, run realtest.Run) (last schema.Snapshot) {
	t.Helper()
	testenv.Eventually(t, "a snapshot of an idle pool", func() bool {
		for _, last = range readRows[schema.Snapshot](t, e.path("kv", rank)) {
		}
		return last.Unix > run.Summary.RunEndUnix && last.FreeBlocks == last.TotalBlocks
	})
	return last
}

func TestRealStepsAreThoseThatTheWorkerRan(t *testing.T) {
	for name, e := range map[string]engine{"async": plain(t).usual, "sync": plain(t).sync} {
		t.Run(name, func(t *testing.T) {
			turns := realtest.Load(t, replaySessions(t, 4, 3)+"--endpoint "+e.URL)
			turns.Succeeded(t, 12)
			// With two at a time, a prefill falls among another request's decodes.
			long := realtest.Load(t, replayShape(t, 6, 2, 6000, 16)+"--endpoint "+e.URL)
			long.Succeeded(t, 6)
			// The last chunk of this prompt is a single token.
			chunked := realtest.Load(t, replayShape(t, 1, 1, 8193, 4)+"--endpoint "+e.URL)
			chunked.Succeeded(t, 1)

			steps := e.steps(t, oneRank)
			checkHistories(t, steps, slices.Concat(turns.Records, long.Records, chunked.Records)...)
			checkPrefillTimes(t, steps)
			checkJoined(t, long, e.logs)
		})
	}
}

// longPrefill is the --long-prefill-token-threshold of smallAsync.
const longPrefill = 600

var smallAsync = realtest.Shared(func(t testing.TB) engine {
	flags := smallPoolFlags + " --long-prefill-token-threshold " + strconv.Itoa(longPrefill)
	e := launchEngine(t, t.TempDir(), 0, Options{Flags: strings.Fields(flags), Env: []string{DevMode}})
	Await(t, e.Server)
	return e
})

func TestRealStepsShowEveryPreemption(t *testing.T) {
	for name, e := range map[string]engine{"async": smallAsync(t), "sync": plain(t).sync} {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // each has its own engine, which mostly sleeps
			before := e.counter(t, "num_preemptions_total")
			// The eight prompts fit the pool, and their replies do not.
			const input, output = smallPool*16/8 - 128, 320
			run := realtest.Load(t, replayShape(t, 8, 8, input, output)+"--endpoint "+e.URL)
			run.Succeeded(t, 8)

			steps, preemptions := e.steps(t, oneRank), 0
			for _, record := range run.Records {
				h := historyOf(steps, record)
				preemptions += h.preempted
				if h.preempted == 0 {
					checkHistories(t, steps, record)
				} else if h.admitted != 1 || h.resumed != h.preempted || h.prefill <= input {
					t.Errorf("%s was preempted, and has %+v", record.RequestID, h)
				}
			}
			if counted := e.counter(t, "num_preemptions_total") - before; preemptions != counted || counted == 0 {
				t.Errorf("the steps show %d preemptions, and vLLM counted %d", preemptions, counted)
			}
		})
	}
}

func TestRealSnapshotsAccountForThePool(t *testing.T) {
	e := plain(t).usual
	load := replayShape(t, 3, 3, 1600, 161) + "--endpoint " + e.URL
	before := e.idlePool(t, oneRank, realtest.Load(t, replayShape(t, 1, 1, 1, 1)+"--endpoint "+e.URL))
	run := realtest.Load(t, load)
	after := e.idlePool(t, oneRank, run)
	// Each request leaves its prompt, and its reply but for the last token.
	if gained := after.CachedBlocks - before.CachedBlocks; gained != 3*(1600+160)/16 || after.TotalBlocks != 65_535 {
		t.Errorf("%d more blocks are cached, in a pool of %d", gained, after.TotalBlocks)
	}

	busy := 0
	for _, s := range readRows[schema.Snapshot](t, e.path("kv", oneRank)) {
		if s.Unix < before.Unix || len(s.Running) == 0 {
			continue
		}
		busy++
		held := 0
		for _, request := range s.Running {
			held += request.Blocks
		}
		if held != s.TotalBlocks-s.FreeBlocks || held < 100*len(s.Running) {
			t.Errorf("requests that share nothing hold %d blocks: %+v", held, s)
		}
	}
	if busy == 0 {
		t.Error("no snapshot shows a running request")
	}
}

// BenchmarkStepLog gives the plugin's CPU time as a share of a step of 20 ms.
func BenchmarkStepLog(b *testing.B) {
	cmd := python(b, pythonFile("benchmark.py"), realtest.Model(b))
	cmd.Env = append(cmd.Env, withPlugin(b, Options{}, filepath.Join(b.TempDir(), "engine_0.jsonl")).Env...)
	cmd.Env = append(cmd.Env, "SLEEP_STEP_MS=20", "SLEEP_TOKEN_US=0", "VLLM_LOGGING_STREAM=ext://sys.stderr")
	output, err := cmd.Output()
	var cost struct {
		Step      float64 `json:"step_us"`
		Scheduler float64 `json:"scheduler_us"`
		All       float64 `json:"all_us"`
	}
	if err != nil || json.Unmarshal(output, &cost) != nil {
		b.Fatalf("%v: %#v\n%s", cmd.Args, err, output)
	}
	const stepMicroseconds = 20_000
	b.ReportMetric(cost.Step*1000, "ns/op")
	b.ReportMetric(100*cost.Scheduler/stepMicroseconds, "%-in-scheduler")
	b.ReportMetric(100*cost.All/stepMicroseconds, "%-in-all")
}
