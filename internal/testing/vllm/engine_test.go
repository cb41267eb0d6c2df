package vllm

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/client/probe"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

func TestMain(m *testing.M) { realtest.Main(m) }

// An engine is a vLLM that has the plugin, and whose worker lists the steps that it ran.
type engine struct {
	*Server
	index int
	// logs is the folder of the plugin's files, and workerLogs that of the worker's.
	logs, workerLogs string
}

// launchEngine starts a vLLM that writes engine_INDEX.jsonl into logs.
func launchEngine(t testing.TB, logs string, index int, options Options) engine {
	e := engine{index: index, logs: logs, workerLogs: t.TempDir()}
	options.Env = append(options.Env, "WORKER_LOG_DIR="+e.workerLogs)
	e.Server = Launch(t, withPlugin(t, options, filepath.Join(logs, fmt.Sprintf("engine_%d.jsonl", index))))
	return e
}

// withPlugin adds the plugin to options, and has it write its step log to path.
func withPlugin(t testing.TB, options Options, path string) Options {
	options.Env = append(options.Env, "EXTRA_PACKAGES="+installedPlugin(t), "AGENTIC_STEP_LOG_PATH="+path)
	return options
}

// smallPool is the number of blocks that requests can hold in an engine with smallPoolFlags.
const (
	smallPool      = 1024
	smallPoolFlags = "--num-gpu-blocks-override 1025 --max-model-len 16384"
)

// Plain engines have no connector and one rank. They share a folder of logs.
type plainEngines struct {
	usual engine
	// sync has a small pool, and the older model runner, which resumes a request in another way.
	sync engine
}

var plain = realtest.Shared(func(t testing.TB) plainEngines {
	logs := t.TempDir()
	engines := plainEngines{
		usual: launchEngine(t, logs, 0, Options{}),
		sync: launchEngine(t, logs, 1, Options{
			Flags: strings.Fields("--no-async-scheduling " + smallPoolFlags),
			Env:   []string{"VLLM_USE_V2_MODEL_RUNNER=0", DevMode},
		}),
	}
	Await(t, engines.usual.Server, engines.sync.Server)
	return engines
})

// counter returns one of vLLM's counters or gauges, summed over the series with the labels given.
func (s *Server) counter(t testing.TB, name string, labels ...string) int {
	t.Helper()
	return int(realtest.Counter(t, s.URL, "vllm:"+name, labels...))
}

// tokens are the counts of one request, or of many.
type tokens struct{ prompt, cached, generated int }

func (a tokens) plus(b tokens) tokens {
	return tokens{a.prompt + b.prompt, a.cached + b.cached, a.generated + b.generated}
}

func (a tokens) minus(b tokens) tokens {
	return tokens{a.prompt - b.prompt, a.cached - b.cached, a.generated - b.generated}
}

// counted returns the engine's own totals.
func (s *Server) counted(t testing.TB, labels ...string) tokens {
	t.Helper()
	return tokens{
		prompt:    s.counter(t, "prompt_tokens_total", labels...),
		cached:    s.counter(t, "prompt_tokens_cached_total", labels...),
		generated: s.counter(t, "generation_tokens_total", labels...),
	}
}

// recorded returns the totals of the successes among records.
func recorded(records ...metrics.Record) (sum tokens) {
	for _, r := range records {
		if r.Status == metrics.StatusOK {
			sum = sum.plus(tokens{r.InputTokens(), stats.Or(r.CachedTokens, 0), r.OutputTokens()})
		}
	}
	return sum
}

// replaySessions returns the start of a command that plays [realtest.Sessions], a few at a time.
func replaySessions(t testing.TB, sessions, turns int) string {
	return "replay " + realtest.Sessions(t, sessions, turns) + " --concurrency 3 "
}

// replayShape returns the start of a command that sends equal requests, which share nothing.
func replayShape(t testing.TB, requests, concurrency, input, output int) string {
	rows := make([]string, requests)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"timestamp":0,"input_length":%d,"output_length":%d}`, input, output)
	}
	return fmt.Sprintf("replay %s --concurrency %d ", testenv.Lines(t, rows...), concurrency)
}

// An explanation is analysis.json, with the causes of slow requests by name.
type explanation struct {
	analysis.Analysis
	Findings     []string
	SlowRequests struct {
		Count  int
		Causes map[string]int
	} `json:"slow_requests"`
}

// analyze runs turnload report with flags, and returns the analysis.
func analyze(t testing.TB, run realtest.Run, flags string) (result explanation) {
	t.Helper()
	output := realtest.Turnload(t, "report "+run.Dir+" "+flags)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("turnload report %s said:\n%s", flags, output)
		}
	})
	if err := json.Unmarshal(testenv.Must(os.ReadFile(filepath.Join(run.Dir, "analysis.json"))), &result); err != nil {
		t.Fatal(err)
	}
	return result
}

// probePasses runs turnload probe, in which the checks named must pass.
func probePasses(t testing.TB, flags string, checks ...string) {
	t.Helper()
	output := realtest.Exits(t, 0, realtest.Shell("turnload probe --json "+flags+" 2>/dev/null || [ $? = 3 ]"))
	var findings []probe.Finding
	if err := json.Unmarshal([]byte(output), &findings); err != nil {
		t.Fatal(err)
	}
	results := make(map[string]probe.Result)
	for _, finding := range findings {
		results[finding.Check] = finding.Result
	}
	for _, check := range checks {
		if results[check] != probe.Pass {
			t.Errorf("probe %s: %s is %q:\n%s", flags, check, results[check], output)
		}
	}
}

// startProxy starts turnload proxy, and returns its URL.
func startProxy(t testing.TB, flags string) string {
	t.Helper()
	return testenv.Serve(t, realtest.Shell("exec turnload proxy --listen 127.0.0.1:0 "+flags), 1)[0]
}
