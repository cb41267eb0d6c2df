package record

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/testenv"
)

const (
	benchTurns  = 200
	benchEvents = 50
)

// BenchmarkRecord plays a conversation of 100,000 tokens and more through turnload
// record and turnload proxy, each in its own process, and compares their CPU. It also
// gives the median time to the first token directly, through each of them, and through
// the recorder on a route that it only passes on.
func BenchmarkRecord(b *testing.B) {
	turnload := testenv.Build(b, "cmd/turnload")
	server := upstream(b, func(w http.ResponseWriter, r *http.Request) {
		if size, _ := io.Copy(io.Discard, r.Body); size == 0 {
			return
		}
		for range benchEvents {
			fmt.Fprint(w, tokenEvent)
			w.(http.Flusher).Flush()
			time.Sleep(100 * time.Microsecond)
		}
		fmt.Fprint(w, chatStream)
	})
	var recordCPU, proxyCPU time.Duration
	delays := make(map[string][]time.Duration)
	for b.Loop() {
		recorder := startCommand(b, turnload, b.TempDir(), server, "")
		bystander := startCommand(b, turnload, b.TempDir(), server, "")
		proxy := &command{Cmd: exec.Command(turnload, "proxy", "--listen", "0", "--worker", server)}
		urls := map[string]string{
			"direct": server + chatRoute, "record": recorder.url + chatRoute, "passed": bystander.url + "/other",
			"proxy": testenv.Serve(b, proxy.Cmd, 1)[0] + chatRoute,
		}
		var texts []string
		for i := range 100 {
			texts = append(texts, fmt.Sprint(i, strings.Repeat("\tprint(\"a line of some source code\", 42)\n", 100)))
		}
		for turn := range benchTurns {
			texts = append(texts, fmt.Sprint(turn, strings.Repeat(" a short result", 20)))
			body := chat(texts...)
			for name, url := range urls { // in random order
				delays[name] = append(delays[name], firstToken(b, url, body))
			}
		}
		bystander.stop(b, syscall.SIGTERM)
		recordCPU += cpuOf(b, recorder)
		proxyCPU += cpuOf(b, proxy)
		if want := fmt.Sprint("Requests recorded: ", benchTurns); !strings.Contains(recorder.stderr.String(), want) {
			b.Fatal(&recorder.stderr)
		}
	}
	requests := float64(b.N * benchTurns)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(recordCPU.Seconds()*1e3/requests, "record-cpu-ms/request")
	b.ReportMetric(proxyCPU.Seconds()*1e3/requests, "proxy-cpu-ms/request")
	b.ReportMetric(float64(recordCPU)/float64(proxyCPU), "x-proxy-cpu")
	for name, all := range delays {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2].Seconds()*1e3, name+"-ttft-ms")
	}
}

func cpuOf(b *testing.B, c *command) time.Duration {
	equal(b, "status", c.stop(b, syscall.SIGTERM), 0)
	return c.ProcessState.UserTime() + c.ProcessState.SystemTime()
}

func firstToken(b *testing.B, url, body string) time.Duration {
	start := time.Now()
	response, err := send(b.Context(), url, body)
	if err != nil {
		b.Fatal(err)
	}
	defer response.Body.Close()
	_, err = io.ReadFull(response.Body, make([]byte, len(tokenEvent)))
	delay := time.Since(start)
	if _, restErr := io.Copy(io.Discard, response.Body); err != nil || restErr != nil || response.StatusCode != http.StatusOK {
		b.Fatal(response.Status, err, restErr)
	}
	time.Sleep(5 * time.Millisecond) // for the row, whose making would delay the next one's request
	return delay
}
