package agents

import (
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/vllm"
	"github.com/turnload/turnload/internal/workload/describe"
)

func TestMain(m *testing.M) { realtest.Main(m) }

var sharedVLLM = realtest.Shared(func(t testing.TB) *vllm.Server {
	return vllm.Start(t, vllm.Options{Env: []string{vllm.DevMode, "REPLY_TOKENS=12"}})
})

// tolerance is how far the server's hit ratio may lie from the trace's.
const tolerance = 0.03

// prompts are what a user says in turn. The model answers two of them with a tool call, so they take five requests.
func prompts(user string) (prompts []string) {
	for turn, ending := range []string{"CALLTOOL", "Thanks.", "CALLTOOL"} {
		text := ""
		for line := range 40 + 30*turn {
			text += fmt.Sprintf("Line %d of what %s pasted in turn %d has nothing new to say.\n", line, user, turn)
		}
		prompts = append(prompts, text+ending)
	}
	return prompts
}

// hitRatio returns the share of the prompt tokens that a server finds in its cache during some work.
func hitRatio(t *testing.T, url string, work func()) float64 {
	counts := func() (hits, queries float64) {
		return realtest.Counter(t, url, "vllm:prefix_cache_hits_total"), realtest.Counter(t, url, "vllm:prefix_cache_queries_total")
	}
	hitsBefore, queriesBefore := counts()
	work()
	hits, queries := counts()
	return (hits - hitsBefore) / (queries - queriesBefore)
}

func TestRealAgentsAreRecordedAndReplayed(t *testing.T) {
	realtest.Installed(t, "agents/bin/node")
	server := sharedVLLM(t)
	for _, c := range []struct {
		name, api string
		agent     agent
	}{
		{"pi", "chat", pi("openai-completions", "/v1")},
		{"pi", "messages", pi("anthropic-messages", "")},
		{"pi", "responses", pi("openai-responses", "/v1")},
		{"codex", "responses", codex},
		{"opencode", "chat", openCode("@ai-sdk/openai-compatible")},
		{"opencode", "messages", openCode("@ai-sdk/anthropic")},
	} {
		t.Run(c.name+"/"+c.api, func(t *testing.T) {
			recorder, url, recording := record(t, server.URL)
			server.ResetCache(t)
			var logs []string
			recorded := hitRatio(t, server.URL, func() {
				for _, user := range []string{"Ann", "Bob"} {
					logs = append(logs, c.agent(t, url, prompts(user)))
				}
			})
			recorder.Stop()
			if want := "Requests recorded: 10. Dropped: 0 not understood"; !strings.Contains(recorder.Output(), want) {
				t.Errorf("%q is not in:\n%s", want, recorder.Output())
			}

			stats := statsOf(t, recording)
			if *stats.Sessions != 2 || math.Abs(*stats.ProviderHitRatio-recorded) > 0.001 {
				t.Errorf("got %d sessions and a hit ratio of %.3f; want 2, and the server's %.3f", *stats.Sessions, *stats.ProviderHitRatio, recorded)
			}
			checkLogs(t, logs, stats)

			server.ResetCache(t)
			run := realtest.Load(t, "replay "+recording+" --block-size 16 --concurrency 1 --speed 100 --api "+c.api+" --endpoint "+server.URL)
			ideal := *stats.IdealHitRatio
			replayed := *run.Summary.Windows.Steady.PrefixCacheHitRatio // the server's counters also have the requests that size prompts
			t.Logf("hit ratios: %.3f in the trace, %.3f while recording, %.3f in the replay", ideal, recorded, replayed)
			if run.Summary.Successes() != 10 || !(math.Abs(recorded-ideal) <= tolerance && math.Abs(replayed-ideal) <= tolerance) {
				t.Errorf("want hit ratios within %v, and 10 requests replayed; got %d", tolerance, run.Summary.Successes())
			}
		})
	}
}

// record starts a recorder before a server.
func record(t *testing.T, upstream string) (recorder *realtest.Server, url, recording string) {
	recording, address := filepath.Join(t.TempDir(), "traffic.jsonl"), "127.0.0.1:"+testenv.FreePort(t)
	command := exec.Command("turnload", "record", "--upstream", upstream, "--listen", address, "-o", recording)
	return realtest.Start(t, command, "http://"+address+"/health"), "http://" + address, recording
}

func tasksOf(stats describe.Stats) int {
	if stats.Tasks == nil {
		return 0
	}
	return stats.Tasks.Count
}

func statsOf(t *testing.T, path string) (stats describe.Stats) {
	t.Helper()
	output := realtest.Turnload(t, "trace stats --json --block-size 16 "+path+" 2>/dev/null")
	if err := json.Unmarshal([]byte(output), &stats); err != nil {
		t.Fatal(err, output)
	}
	return stats
}

// checkLogs holds each user's own logs against the recording of them all.
func checkLogs(t *testing.T, folders []string, recorded describe.Stats) {
	if tasksOf(recorded) != 3*len(folders) {
		t.Errorf("the recording has %d tasks, want 3 for each user", tasksOf(recorded))
	}
	var requests int
	var input, output int64
	for _, folder := range folders {
		logged := statsOf(t, folder)
		if *logged.Sessions != 1 || tasksOf(logged) != 3 || logged.People != nil {
			t.Errorf("%s has %d sessions, %d tasks and the people %v; want 1, 3 and none", folder, *logged.Sessions, tasksOf(logged), logged.People)
		}
		requests, input, output = requests+logged.Requests, input+logged.InputTokens, output+logged.OutputTokens
	}
	if requests != recorded.Requests || input != recorded.InputTokens || output != recorded.OutputTokens {
		t.Errorf("the logs have %d requests of %d and %d tokens, and the recording %d of %d and %d",
			requests, input, output, recorded.Requests, recorded.InputTokens, recorded.OutputTokens)
	}
}
