package agents

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/vllm"
)

func TestMain(m *testing.M) { realtest.Main(m) }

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

func emptyCache(t *testing.T, url string) {
	response, err := http.Post(url+"/reset_prefix_cache", "", nil)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatal("emptying the cache:", response, err)
	}
	response.Body.Close()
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
	server := vllm.Start(t, vllm.Options{Env: []string{"VLLM_SERVER_DEV_MODE=1", "REPLY_TOKENS=12"}})
	for _, c := range []struct {
		name, api string
		agent     agent
	}{
		{"pi", "chat", pi("openai-completions", "/v1")},
		{"pi", "messages", pi("anthropic-messages", "")},
		{"pi", "responses", pi("openai-responses", "/v1")},
		{"codex", "responses", codex},
	} {
		t.Run(c.name+"/"+c.api, func(t *testing.T) {
			recording, address := filepath.Join(t.TempDir(), "traffic.jsonl"), "127.0.0.1:"+testenv.FreePort(t)
			command := exec.Command("turnload", "record", "--upstream", server.URL, "--listen", address, "-o", recording)
			recorder := realtest.Start(t, command, "http://"+address+"/health")
			emptyCache(t, server.URL)
			recorded := hitRatio(t, server.URL, func() {
				for _, user := range []string{"Ann", "Bob"} {
					c.agent(t, "http://"+address, prompts(user))
				}
			})
			recorder.Stop()
			if want := "Requests recorded: 10. Dropped: 0 not understood"; !strings.Contains(recorder.Output(), want) {
				t.Errorf("%q is not in:\n%s", want, recorder.Output())
			}

			trace := recording + " --block-size 16"
			var stats struct {
				Sessions int     `json:"sessions"`
				Ideal    float64 `json:"ideal_hit_ratio"`
				Provider float64 `json:"provider_hit_ratio"`
			}
			output := realtest.Turnload(t, "trace stats --json "+trace+" 2>/dev/null")
			if err := json.Unmarshal([]byte(output), &stats); err != nil || stats.Sessions != 2 || math.Abs(stats.Provider-recorded) > 0.001 {
				t.Errorf("want 2 sessions with the server's hit ratio of %.3f; got %v\n%s", recorded, err, output)
			}

			emptyCache(t, server.URL)
			run := realtest.Load(t, "replay "+trace+" --concurrency 1 --speed 100 --api "+c.api+" --endpoint "+server.URL)
			replayed := *run.Summary.Windows.Steady.PrefixCacheHitRatio // the server's counters also have the requests that size prompts
			t.Logf("hit ratios: %.3f in the trace, %.3f while recording, %.3f in the replay", stats.Ideal, recorded, replayed)
			if run.Summary.Successes() != 10 || !(math.Abs(recorded-stats.Ideal) <= tolerance && math.Abs(replayed-stats.Ideal) <= tolerance) {
				t.Errorf("want hit ratios within %v, and 10 requests replayed; got %d", tolerance, run.Summary.Successes())
			}
		})
	}
}
