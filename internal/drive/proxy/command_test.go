package proxy

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire/transport"
)

func TestCommandAndSignals(t *testing.T) {
	turnload := testenv.Build(t, "cmd/turnload")
	script, steps := stepped()
	worker := newWorker(t, script)
	log := filepath.Join(t.TempDir(), "breakdown.jsonl")
	command := func(flags ...string) *exec.Cmd {
		return exec.Command(turnload, append([]string{"proxy", "--listen", "0", "--worker", worker.url(), "--log", log}, flags...)...)
	}

	// A supervised proxy outlives Ctrl-C, and cuts its streams when its parent is done.
	supervised := command("--supervised")
	stdin, err := supervised.StdinPipe()
	equal(t, "error", err, nil)
	p := &testProxy{t: t, url: testenv.Serve(t, supervised, 1)[0]}
	equal(t, "error", supervised.Process.Signal(os.Interrupt), nil)
	p.open(completion(0, 10))

	taken, _ := command("--listen", p.url[len("http://"):]).CombinedOutput()
	contains(t, string(taken), "address already in use")
	stdin.Close()
	equal(t, "exit", supervised.Wait(), nil)

	// SIGTERM lets a stream finish.
	plain := command()
	p = &testProxy{t: t, url: testenv.Serve(t, plain, 1)[0]}
	response := p.open(completion(0, 10))
	equal(t, "error", plain.Process.Signal(syscall.SIGTERM), nil)
	testenv.Eventually(t, "the port to close", func() bool { return !testenv.Answers(p.url + "/health") })
	steps <- tokenEvent + doneEvent
	close(steps)
	equal(t, "stream", readAll(t, response), tokenEvent+doneEvent)
	equal(t, "exit", plain.Wait(), nil)

	rows, _ := os.ReadFile(log)
	contains(t, string(rows), `"outcome":"abandoned"`)
	contains(t, string(rows), `"outcome":"finished"`)
}

// TestRealLlamaCachesMoreUnderAffinity replays one trace through each policy,
// onto the same two servers. Each run has a salt of its own, and so starts cold.
func TestRealLlamaCachesMoreUnderAffinity(t *testing.T) {
	testenv.Real(t)
	turnload := testenv.Build(t, "cmd/turnload")
	// With more slots, a prompt is out of reach until another displaces it from its own.
	workers := testenv.Llama(t, "-np", "1") + "," + testenv.Llama(t, "-np", "1")
	// Three sessions of four turns, which grow by 600 tokens a turn. An odd
	// number of sessions keeps the rotation from being sticky by chance.
	var rows []byte
	for turn := range 4 {
		for session := range 3 {
			rows = fmt.Appendf(rows, `{"chat_id":%d,"parent_chat_id":-1,"session_id":"s%d","timestamp":%g,"input_length":%d,"output_length":4}`+"\n",
				3*turn+session, session, 0.3*float64(3*turn+session), 1100+600*turn)
		}
	}
	trace := filepath.Join(t.TempDir(), "trace.jsonl")
	equal(t, "error", os.WriteFile(trace, rows, 0o600), nil)

	cached := make(map[route.PolicyName]int)
	for _, policy := range []route.PolicyName{route.RoundRobin, route.Sticky, route.Unified} {
		url := testenv.Serve(t, exec.Command(turnload, "proxy", "--listen", "0", "--worker", workers, "--policy", string(policy)), 1)[0]
		replay := exec.Command(turnload, "replay", trace, "--endpoint", url, "--json", "--out", filepath.Join(t.TempDir(), "run"))
		output, err := replay.Output()
		var summary struct {
			Windows map[string]struct {
				Successes int `json:"success_count"`
				Cached    int `json:"total_cached_tokens"`
			}
		}
		if err != nil || json.Unmarshal(output, &summary) != nil || summary.Windows["steady"].Successes != 12 {
			t.Fatalf("%s: %v\n%s", policy, err, output)
		}
		cached[policy] = summary.Windows["steady"].Cached
	}
	t.Log("cached tokens:", cached)
	if min(cached[route.Sticky], cached[route.Unified]) <= cached[route.RoundRobin] {
		t.Errorf("sticky and unified do not beat round_robin: %v", cached)
	}
}

// llama.cpp closes a connection after every stream, though it offers to keep it.
func TestRealLlamaLosesNoRequestToItsCloses(t *testing.T) {
	config := DefaultConfig()
	config.Workers = append(config.Workers, testenv.Must(transport.ParseEndpoint(testenv.Llama(t))))
	p := start(t, config)
	statuses := make(map[int]int)
	for range 200 {
		response, _ := p.post(`{"prompt":"hi","max_tokens":1,"stream":true}`)
		statuses[response.StatusCode]++
	}
	equal(t, "statuses", fmt.Sprint(statuses), "map[200:200]")
}

func TestLongProxyOutlastsAShortageOfDescriptors(t *testing.T) {
	testenv.Long(t)
	turnload := testenv.Build(t, "cmd/turnload")
	worker := newWorker(t, answerAtOnce)
	notices, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	equal(t, "error", err, nil)
	defer notices.Close()
	cmd := exec.Command("sh", "-c", `ulimit -n 40 && exec "$0" proxy --listen 0 --worker "$1" 2>"$2"`, turnload, worker.url(), notices.Name())
	p := &testProxy{t: t, url: testenv.Serve(t, cmd, 1)[0]}

	// A burst of clients that keep their connections afterwards.
	for range 60 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(p.url, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, "POST /v1/completions HTTP/1.1\r\nHost: a\r\nContent-Length: 14\r\n\r\n"+`{"prompt":"a"}`)
	}
	testenv.Eventually(t, "an answer", func() bool {
		response, err := p.try(t.Context(), completion(0, 10))
		return err == nil && readAll(t, response) == tokenEvent+doneEvent
	})
	said, _ := os.ReadFile(notices.Name())
	contains(t, string(said), "raise ulimit -n")
	equal(t, "the worker was blamed", strings.Contains(string(said), "is marked down"), false)
}
