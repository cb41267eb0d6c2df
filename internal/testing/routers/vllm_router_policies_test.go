package routers_test

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
)

// selfNamingWorkers starts workers that answer with their URL and rank, and never end a stream. Like vLLM, they have no /get_load.
// Their ports are fixed, and so is a hash ring of them.
func selfNamingWorkers(t *testing.T, firstPort, count int) (urls []string) {
	realtest.Isolated(t)
	answer := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := fmt.Sprintf(`{"worker":"http://%s@%s","kv_transfer_params":{"remote_engine_id":"e"},"choices":[{"text":"a"}]}`, r.Host, r.Header.Get(wire.HeaderRank))
		switch body, _ := io.ReadAll(r.Body); {
		case r.URL.Path == "/health":
		case r.Method != http.MethodPost:
			http.NotFound(w, r)
		case fastjson.GetBool(body, "stream"):
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(w, "data: %s\n\n", name)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		default:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintln(w, name)
		}
	})
	for i := range count {
		listener := testenv.Must(net.Listen("tcp", fmt.Sprint("127.0.0.1:", firstPort+i)))
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: answer}}
		server.Start()
		t.Cleanup(server.Close)
		urls = append(urls, server.URL)
	}
	return urls
}

// A front is the URL of the real router or of turnload's proxy.
type front string

// startTwins starts the proxy with a policy, and the real router by the command that the policy gives for it.
// With prefill workers, the policy is that of both sides. Every server has so many ranks.
func startTwins(t *testing.T, policy route.PolicyName, ranks int, prefill, workers []string) (actual, model front) {
	config := route.Config{Policy: policy, PrefillRouting: route.SideRouting(policy), DecodeRouting: route.SideRouting(policy)}
	deployments := config.Deployments(prefill != nil)
	command := deployments[0].Text + " --worker-urls " + strings.Join(workers, " ")
	flags := fmt.Sprintf("--policy %s --worker %s", policy, strings.Join(workers, ","))
	if prefill != nil {
		sides := " --prefill " + strings.Join(prefill, " --prefill ") + " --decode " + strings.Join(workers, " --decode ")
		command = deployments[0].Text + strings.TrimPrefix(deployments[1].Text, "vllm-router") + sides
		flags = fmt.Sprintf("--prefill-routing %s --decode-routing %[1]s %s", policy, sides)
	}
	command += fmt.Sprintf(" --host 127.0.0.1 --port 30000 --disable-retries --intra-node-data-parallel-size %d", ranks)
	recipe{servers: []string{command}}.start(t, "vllm-router").front.Await(t, vllmRouterURL+"/health")
	args := strings.Fields(fmt.Sprintf("proxy --listen 127.0.0.1:0 --data-parallel-size %d %s", ranks, flags))
	return vllmRouterURL, front(testenv.Serve(t, exec.Command("turnload", args...), 1)[0])
}

// A post is a request, with its header as names and values in turn.
type post struct {
	route, body string
	header      []string
}

// workerOf returns the worker that answers a request. A stream stays open until the test ends.
func (f front) workerOf(t *testing.T, p post) string {
	t.Helper()
	request := testenv.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, string(f)+p.route, strings.NewReader(p.body)))
	request.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(p.header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response := testenv.Must(http.DefaultClient.Do(request))
	t.Cleanup(func() { response.Body.Close() })
	line, _ := bufio.NewReader(response.Body).ReadString('\n')
	worker := fastjson.GetString([]byte(strings.TrimPrefix(line, "data: ")), "worker")
	if worker == "" {
		t.Fatalf("%s answered %v with %s: %s", f, p, response.Status, line)
	}
	return worker
}

// keyedPosts returns a request for each way in which a key is given, or seems to be.
func keyedPosts(n int) map[string]post {
	id := fmt.Sprint(strings.Repeat("k", n%9), n) // the hash reads eight bytes at a time
	messages := `"messages":[{"role":"user","content":"turn ` + id + `"}]`
	chat := func(more string, header ...string) post {
		return post{"/v1/chat/completions", `{"model":"m",` + messages + more + `}`, header}
	}
	claude := func(user string) post {
		return post{"/v1/messages", `{"model":"m","max_tokens":1,` + messages + `,"metadata":{"user_id":"` + user + `"}}`, []string{"X-Claude-Code-Session-Id", id}}
	}
	return map[string]post{
		"session header":     chat("", "X-User-Id", "u", "X-Session-Id", id),
		"user header":        chat("", "X-Tenant-Id", "t", "X-User-Id", id, "X-Session-Id", ""),
		"tenant header":      chat("", "X-Correlation-Id", "c", "X-Tenant-Id", id, "X-Session-Id", "é"),
		"correlation header": chat("", "X-Request-Id", "r", "X-Correlation-Id", id),
		"request header":     chat("", "X-Trace-Id", "t", "X-Request-Id", id),
		"trace header":       chat("", "X-Trace-Id", id),
		"chat's session":     chat(`,"session_params":{"session_id":"` + id + `"}`),
		"chat's user":        chat(`,"user":"` + id + `"`),
		"Claude Code":        claude(`{\"session_id\":\"` + id + `\"}`),
		"older Claude Code":  claude("user_a_account__session_" + id),
		"response's session": {route: "/v1/responses", body: `{"model":"m","input":"a","user":"u","session_params":{"a":{},"session_id":` + fmt.Sprint(n) + `}}`},
		"response's user":    {route: "/v1/responses", body: `{"model":"m","input":"a","session_id":"s","user":"` + id + `"}`},
		"whole response":     {route: "/v1/responses", body: `{"model":"m","input":"` + strings.Repeat(id, n) + `"}`},
		"text":               {route: "/v1/completions", body: `{"model":"m","prompt":"a` + strings.Repeat(id, n) + `"}`},
		"field in a text":    {route: "/v1/completions", body: `{"model":"m","prompt":"'user_id' : '` + id + `' session_id: ` + fmt.Sprint(n%2) + ` a"}`},
		"token ids":          {route: "/v1/completions", body: `{"model":"m","prompt":[` + strings.Repeat("7,", n) + `7]}`},
	}
}

func TestRealVLLMRouterHashesAsItsModel(t *testing.T) {
	testenv.Real(t)
	for _, cluster := range []struct {
		name                    string
		prefill, workers, ranks int
	}{{"colocated", 0, 5, 1}, {"ranks", 0, 2, 2}, {"disaggregated", 1, 4, 1}} {
		t.Run(cluster.name, func(t *testing.T) {
			actual, model := startTwins(t, route.ConsistentHash, cluster.ranks, selfNamingWorkers(t, 9001, cluster.prefill), selfNamingWorkers(t, 8001, cluster.workers))
			used := make(map[string]bool)
			for n := range 40 {
				for kind, p := range keyedPosts(n) {
					if cluster.prefill > 0 && slices.Contains([]string{"chat's user", "text", "token ids"}, kind) {
						continue // it finds no key, and hashes a body to which it has added its defaults
					}
					want := actual.workerOf(t, p)
					if got := model.workerOf(t, p); got != want {
						t.Errorf("%s %d went to %s, and under the real router to %s", kind, n, got, want)
					}
					used[want] = true
				}
			}
			if len(used) != cluster.workers*cluster.ranks {
				t.Errorf("the real router used only %v", used)
			}
		})
	}
}

// openStreams sends streams that never end, one after another, and returns the position of each one's worker.
func (f front) openStreams(t *testing.T, workers []string, count int) (positions []int) {
	for range count {
		worker := f.workerOf(t, post{route: "/v1/completions", body: `{"model":"m","prompt":"a","stream":true}`})
		positions = append(positions, slices.Index(workers, strings.TrimSuffix(worker, "@")))
	}
	return positions
}

func TestRealVLLMRouterDrawsAsItsModel(t *testing.T) {
	testenv.Real(t)
	const workerCount, requests = 4, 400
	// check allows 5.5 standard deviations, which chance exceeds once in ten million runs.
	check := func(t *testing.T, what string, count int) {
		const share = 1.0 / workerCount
		if math.Abs(float64(count)-requests*share) > 5.5*math.Sqrt(requests*share*(1-share)) {
			t.Errorf("%d of %d requests %s, want a share of %v", count, requests, what, share)
		}
	}
	for _, test := range []struct {
		name      string
		policy    route.PolicyName
		prefill   int
		heedsLoad bool
	}{
		{"random", route.Random, 0, false},
		{"power_of_two", route.PowerOfTwo, 0, true},
		{"power_of_two is blind when disaggregated", route.PowerOfTwo, 2, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			workers := selfNamingWorkers(t, 8001, workerCount)
			actual, model := startTwins(t, test.policy, 1, selfNamingWorkers(t, 9001, test.prefill), workers)
			for name, f := range map[string]front{"real": actual, "model": model} {
				t.Run(name, func(t *testing.T) {
					loads := make([]int, workerCount)
					toBusiest, toLeastBusy, repeats, last := 0, 0, 0, -1
					for _, i := range f.openStreams(t, workers, requests) {
						others := slices.Delete(slices.Clone(loads), i, i+1)
						if loads[i] > slices.Max(others) {
							toBusiest++
						}
						if loads[i] <= slices.Min(others) {
							toLeastBusy++
						}
						if i == last {
							repeats++
						}
						loads[i], last = loads[i]+1, i
					}
					t.Logf("loads %v; %d to the busiest worker, %d to a least busy one, %d to the same as before", loads, toBusiest, toLeastBusy, repeats)
					for i, load := range loads {
						check(t, fmt.Sprint("went to worker ", i), load)
					}
					if !test.heedsLoad {
						check(t, "followed the one before", repeats) // which is what a session's hits come to
					}
					// Of two workers, the less busy is never the busiest of all, and not always the least busy.
					if (toBusiest == 0) != test.heedsLoad || toLeastBusy == requests {
						t.Errorf("%d requests went to the busiest worker, and %d to a least busy one", toBusiest, toLeastBusy)
					}
				})
			}
		})
	}
}
