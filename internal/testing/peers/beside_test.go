package aiperf_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

const (
	requests, concurrency = 600, 200
	input, output         = 1000, 200
	firstToken, tokenGap  = 100 * time.Millisecond, 20 * time.Millisecond
)

// A timedServer streams tokens on fixed times, and notes when each first token really left.
type timedServer struct {
	mutex sync.Mutex
	ttfts []float64
}

func (s *timedServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil || r.Method != http.MethodPost {
		http.NotFound(w, r)
		return
	}
	arrived := time.Now()
	w.Header().Set("Content-Type", "text/event-stream")
	const head = `data: {"id":"cmpl-1","object":"text_completion","created":1798211405,"model":"tiny","choices":[`
	for i := range output {
		time.Sleep(time.Until(arrived.Add(firstToken + time.Duration(i)*tokenGap)))
		finish := "null"
		if i == output-1 {
			finish = `"length"`
		}
		fmt.Fprint(w, head+`{"index":0,"text":" token","logprobs":null,"finish_reason":`+finish+"}]}\n\n")
		if i == 0 {
			s.mutex.Lock()
			s.ttfts = append(s.ttfts, time.Since(arrived).Seconds())
			s.mutex.Unlock()
		}
		w.(http.Flusher).Flush()
	}
	fmt.Fprintf(w, head+`],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}}`+"\n\ndata: [DONE]\n\n", input, output, input+output)
}

// A measure is what one client cost, and how far above the server's own its median TTFT was.
type measure struct{ cpuS, errorS float64 }

// add runs a client against a new server. ttft reads the client's median, in seconds.
func (m *measure) add(b *testing.B, command string, count int, ttft func(dir string) float64) {
	timed := new(timedServer)
	server := httptest.NewServer(timed)
	defer server.Close()
	dir := filepath.Join(b.TempDir(), "run")
	cmd := realtest.Shell("exec "+command, "URL="+server.URL, "OUT="+dir, fmt.Sprint("COUNT=", count), fmt.Sprint("AT_ONCE=", min(count, concurrency)))
	cmd.Dir = b.TempDir()
	realtest.Exits(b, 0, cmd)
	server.Close()
	if len(timed.ttfts) != count {
		b.Fatalf("the server had %d requests from %s", len(timed.ttfts), command)
	}
	m.cpuS += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	m.errorS += ttft(dir) - *metrics.Describe(timed.ttfts).P50
}

// BenchmarkBesideAIPerf gives both clients the same load in turn. The CPU is that of the
// whole command and of the children that it waits for.
func BenchmarkBesideAIPerf(b *testing.B) {
	theirCommand := fmt.Sprintf("%s profile --url $URL --artifact-dir $OUT --model tiny --tokenizer %s --endpoint-type completions --streaming "+
		"--request-count $COUNT --concurrency $AT_ONCE --isl %d --osl %d --use-server-token-count --no-gpu-telemetry --no-server-metrics --ui none",
		realtest.Installed(b, "aiperf/bin/aiperf"), realtest.Model(b), input, output)
	ourCommand := fmt.Sprintf("turnload replay --endpoint $URL --out $OUT --model tiny --sessions $COUNT --concurrency $AT_ONCE --isl %d --osl %d", input, output)
	// A first run compiles AIPerf's Python, which later ones do not pay for.
	new(measure).add(b, theirCommand, 1, theirTTFT)

	var ours, theirs measure
	for b.Loop() {
		theirs.add(b, theirCommand, requests, theirTTFT)
		ours.add(b, ourCommand, requests, func(dir string) float64 { return *testrun.Summary(b, dir).Windows.Steady.TTFT.P50 })
	}
	runs := float64(b.N)
	b.ReportMetric(ours.cpuS/runs, "s-CPU")
	b.ReportMetric(theirs.cpuS/runs, "s-CPU-AIPerf")
	b.ReportMetric(theirs.cpuS/ours.cpuS, "x-less-CPU")
	b.ReportMetric(1000*ours.errorS/runs, "ms-TTFT-error")
	b.ReportMetric(1000*theirs.errorS/runs, "ms-TTFT-error-AIPerf")
	b.ReportMetric(theirs.errorS/ours.errorS, "x-less-error")
}

func theirTTFT(dir string) float64 {
	var summary struct {
		TTFT struct{ P50 float64 } `json:"time_to_first_token"`
	}
	if err := json.Unmarshal(testenv.Must(os.ReadFile(filepath.Join(dir, "profile_export_aiperf.json"))), &summary); err != nil {
		panic(err)
	}
	return summary.TTFT.P50 / 1000
}
