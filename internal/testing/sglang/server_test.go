// Package sglang_test holds turnload against a real SGLang. Its server, scheduler, radix
// cache and forward pass are its own; the model is tiny, and its weights are random.
package sglang_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

func TestMain(m *testing.M) { realtest.Main(m) }

// An engine is a running SGLang.
type engine struct {
	*realtest.Server
	url string
}

var oneRank = realtest.Shared(func(t testing.TB) engine {
	return startEngine(t, "30000", "--disable-overlap-schedule")
})

const commonFlags = `--served-model-name tiny --load-format dummy --device cpu --host 127.0.0.1
	--attention-backend torch_native --sampling-backend pytorch --grammar-backend none
	--context-length 8192 --max-total-tokens 200000 --enable-metrics --enable-cache-report --sleep-on-idle
	--log-requests --log-requests-level 0 --log-requests-format json `

func startEngine(t testing.TB, port, flags string) engine {
	args := []string{"-m", "sglang.launch_server", "--model-path", realtest.Model(t), "--port", port}
	cmd := exec.Command(realtest.Installed(t, "sglang/bin/python"), append(args, strings.Fields(commonFlags+flags)...)...)
	cmd.Env = append(os.Environ(),
		"PYTHONPATH="+testenv.Must(filepath.Abs("testdata")),
		"SGLANG_USE_CPU_ENGINE=1",
		"SGLANG_CPU_OMP_THREADS_BIND=0|1", // or else each rank wants a NUMA node
		"OMP_NUM_THREADS=1",
		"TORCHDYNAMO_DISABLE=1",
		"GLOO_SOCKET_IFNAME=lo",
		"HF_HUB_OFFLINE=1",
	)
	server := realtest.Launch(t, cmd)
	// A GET of /health would generate a token, which the counters would show.
	server.AwaitThat(t, "SGLang's warm-up", func() bool { return strings.Contains(server.Output(), "ready to roll") })
	return engine{server, "http://127.0.0.1:" + port}
}

// tokens are the counts of one request, or of many.
type tokens struct {
	Prompt    int `json:"prompt_tokens"`
	Cached    int `json:"cached_tokens"`
	Generated int `json:"completion_tokens"`
}

func (t *tokens) add(r metrics.Record) {
	t.Prompt += r.InputTokens()
	t.Cached += stats.Or(r.CachedTokens, 0)
	t.Generated += r.OutputTokens()
}

// counters returns the engine's totals.
func (e engine) counters(t *testing.T) tokens {
	counter := func(name string) int { return int(realtest.Counter(t, e.url, "sglang:"+name+"_tokens_total")) }
	return tokens{Prompt: counter("prompt"), Cached: counter("cached"), Generated: counter("generation")}
}

// A finished request is a line of the engine's own log.
type finished struct {
	ID  string `json:"rid"`
	Out struct {
		Info struct {
			tokens
			Rank int `json:"dp_rank"`
		} `json:"meta_info"`
	}
}

// load runs a load command in which so many requests must succeed. It checks that the engine
// logged a request with the counts of each record, and returns what the engine logged by id.
func (e engine) load(t *testing.T, requests int, args string) (realtest.Run, map[string]finished) {
	t.Helper()
	earlier := len(e.Output())
	run := realtest.Load(t, args)
	run.Succeeded(t, requests)

	byID, unclaimed := make(map[string]finished), make(map[tokens]int)
	for _, line := range regexp.MustCompile(`\{.*"event": "request.finished".*`).FindAllString(e.Output()[earlier:], -1) {
		var request finished
		if err := json.Unmarshal([]byte(line), &request); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		byID[request.ID] = request
		unclaimed[request.Out.Info.tokens]++
	}
	for _, record := range run.Records {
		var recorded tokens
		recorded.add(record)
		if unclaimed[recorded] == 0 {
			t.Errorf("%s has %+v, and SGLang logged no such request", record.RequestID, recorded)
		}
		unclaimed[recorded]--
	}
	return run, byID
}
