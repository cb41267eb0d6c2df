package proxy

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/sse"
)

type benchMessage struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type benchRequest struct {
	Prompt   []int          `json:"prompt,omitempty"`
	Messages []benchMessage `json:"messages,omitempty"`
}

// BenchmarkDecision routes a prompt of 100,000 tokens over 64 workers that all hold
// part of it, from the body's bytes to the assignment, beside json.Unmarshal of that body.
func BenchmarkDecision(b *testing.B) {
	var ids, chat benchRequest
	for range 100_000 {
		ids.Prompt = append(ids.Prompt, rand.IntN(128_000))
	}
	for range 100 {
		chat.Messages = append(chat.Messages, benchMessage{"user", strings.Repeat("\tprint(\"a line of some source code\", 42)\n", 100)})
	}
	for _, policy := range []route.PolicyName{route.DefaultPolicy, route.Unified} {
		b.Run(string(policy)+"/ids", func(b *testing.B) { benchmarkDecision(b, policy, openai.Completions{}, ids) })
		b.Run(string(policy)+"/chat", func(b *testing.B) { benchmarkDecision(b, policy, openai.Chat{}, chat) })
	}
}

func benchmarkDecision(b *testing.B, policy route.PolicyName, api wire.API, request benchRequest) {
	body, _ := json.Marshal(request)
	config := route.DefaultConfig()
	config.Policy = policy
	config = config.Resolved()
	parse := func() route.Prompt {
		parsed, err := api.ParseRequest(body)
		if err != nil {
			b.Fatal(err)
		}
		return newPrompt(parsed, config.BlockSize)
	}
	router := route.NewRouter(config)
	for range 64 {
		router.Join(route.Server{})
	}
	blocks := parse().Blocks
	for i := range 64 {
		part := route.Prompt{Length: 100_000, Blocks: blocks[:i*len(blocks)/64]}
		if _, err := router.Decide(route.Request{Prompt: part, Holder: &route.Place{Index: i}}, time.Now()); err != nil {
			b.Fatal(err)
		}
	}

	var deciding, unmarshalling time.Duration
	for b.Loop() {
		start := time.Now()
		if _, err := router.Decide(route.Request{Session: "session", Prompt: parse()}, start); err != nil {
			b.Fatal(err)
		}
		decided := time.Now()
		if err := json.Unmarshal(body, new(benchRequest)); err != nil {
			b.Fatal(err)
		}
		deciding += decided.Sub(start)
		unmarshalling += time.Since(decided)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(deciding.Seconds()*1e3/float64(b.N), "decision-ms")
	b.ReportMetric(unmarshalling.Seconds()*1e3/float64(b.N), "unmarshal-ms")
	b.ReportMetric(float64(deciding)/float64(unmarshalling), "x-unmarshal")
}

const (
	benchEvents = 150
	benchGap    = 20 * time.Millisecond
	workerEnv   = "TURNLOAD_BENCH_WORKER"
	// An event of vLLM's size, which starts with the time at which it was sent.
	benchEvent = `data: {"created":%019d,"id":"cmpl-0123456789abcdef0123456789abcdef","object":"text_completion",` +
		`"model":"a-model-with-a-usual-name","choices":[{"index":0,"text":" token","logprobs":null,"finish_reason":null,` +
		`"stop_reason":null,"token_ids":[12345]}],"usage":null}` + "\n\n"
)

// TestMain lets the test binary be the benchmark's worker, in a process of its own.
func TestMain(m *testing.M) {
	if os.Getenv(workerEnv) == "" {
		os.Exit(m.Run())
	}
	listener, err := serve.Listen("0")
	if err == nil {
		fmt.Println(listener.URL())
		err = serve.Server{Handler: streamTokens}.Serve(context.Background(), listener)
	}
	panic(err)
}

func streamTokens(call *serve.Call) {
	// A slow answer about its ranks would hold the first requests back, and put their events in step.
	if call.Path() != openai.RouteCompletions {
		call.Send(http.StatusOK, "text/plain", nil)
		return
	}
	call.Stream(sse.ContentType, func(w io.Writer) error {
		ticks := time.Tick(benchGap)
		for range benchEvents {
			<-ticks
			if _, err := fmt.Fprintf(w, benchEvent, time.Now().UnixNano()); err != nil {
				return err
			}
		}
		return nil
	})
}

// BenchmarkRelay plays streams of 50 events a second straight from a worker,
// through nginx and through the proxy, each in its own process. It reports a
// relay's CPU over its whole life for each event, and an event's median time under way.
func BenchmarkRelay(b *testing.B) {
	turnload := testenv.Build(b, "cmd/turnload")
	for _, streams := range []int{50, 200} {
		b.Run(fmt.Sprint(streams, "streams"), func(b *testing.B) {
			workerCmd := exec.Command(os.Args[0])
			workerCmd.Env = append(os.Environ(), workerEnv+"=1")
			worker := testenv.Serve(b, workerCmd, 1)[0]
			var nginxCPU, proxyCPU time.Duration
			delays := make(map[string][]time.Duration)
			for b.Loop() {
				delays["direct"] = append(delays["direct"], playStreams(b, worker, streams)...)

				nginx, url := startNginx(b, worker)
				delays["nginx"] = append(delays["nginx"], playStreams(b, url, streams)...)
				nginxCPU += stopForCPU(b, nginx)

				proxy := exec.Command(turnload, "proxy", "--listen", "0", "--worker", worker, "--log", os.DevNull)
				delays["proxy"] = append(delays["proxy"], playStreams(b, testenv.Serve(b, proxy, 1)[0], streams)...)
				proxyCPU += stopForCPU(b, proxy)
			}
			events := float64(b.N * streams * benchEvents)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(nginxCPU.Seconds()*1e6/events, "nginx-cpu-µs/event")
			b.ReportMetric(proxyCPU.Seconds()*1e6/events, "proxy-cpu-µs/event")
			b.ReportMetric(float64(proxyCPU)/float64(nginxCPU), "x-nginx-cpu")
			for path, all := range delays {
				slices.Sort(all)
				b.ReportMetric(all[len(all)/2].Seconds()*1e6, path+"-p50-µs")
			}
		})
	}
}

func startNginx(b *testing.B, worker string) (cmd *exec.Cmd, url string) {
	folder, address := b.TempDir(), "127.0.0.1:"+testenv.FreePort(b)
	config := filepath.Join(folder, "nginx.conf")
	err := os.WriteFile(config, fmt.Appendf(nil, `daemon off; master_process off; pid nginx.pid;
		events { worker_connections 4096; }
		http {
			access_log off;
			client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
			server {
				listen %s backlog=4096;
				location = /health { return 200; }
				location / { proxy_pass %s; proxy_http_version 1.1; proxy_buffering off; }
			}
		}`, address, worker), 0o600)
	if err != nil {
		b.Fatal(err)
	}
	cmd = exec.Command(testenv.Program(b, "nginx"), "-p", folder, "-c", config, "-e", "stderr")
	testenv.Start(b, cmd)
	testenv.Eventually(b, "nginx", func() bool { return testenv.Answers("http://" + address + "/health") })
	return cmd, "http://" + address
}

func stopForCPU(b *testing.B, cmd *exec.Cmd) time.Duration {
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		b.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		b.Fatal(err)
	}
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

// playStreams returns how long each event was under way.
func playStreams(b *testing.B, url string, streams int) []time.Duration {
	delays := make([]time.Duration, streams*benchEvents)
	var clients sync.WaitGroup
	for own := range slices.Chunk(delays, benchEvents) {
		clients.Go(func() {
			time.Sleep(rand.N(10 * benchGap)) // out of step, so that events do not come in batches
			if err := playStream(url, own); err != nil {
				b.Error(err)
			}
		})
	}
	clients.Wait()
	return delays
}

func playStream(url string, delays []time.Duration) error {
	response, err := http.Post(url+openai.RouteCompletions, "application/json", strings.NewReader(completion(0, 100)))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	events := 0
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if stamp, ok := strings.CutPrefix(lines.Text(), `data: {"created":`); ok {
			sent, _ := strconv.ParseInt(stamp[:19], 10, 64)
			delays[events] = time.Since(time.Unix(0, sent))
			events++
		}
	}
	if events != len(delays) {
		return fmt.Errorf("%s gave %d of %d events", url, events, len(delays))
	}
	return nil
}
