package peers

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/metrics"
)

const (
	input      = 1000
	firstToken = 100 * time.Millisecond
	// serverVariable makes this binary a server of replies with so many tokens, so many nanoseconds apart.
	serverVariable = "TURNLOAD_PEERS_SERVER"
)

// The server has a process of its own, or its memory would count as each client's.
func TestMain(m *testing.M) {
	var s timedServer
	if _, err := fmt.Sscan(os.Getenv(serverVariable), &s.output, &s.gap); err != nil {
		realtest.Main(m)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(listener.Addr())
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/completions", s.complete)
	routes.HandleFunc("GET /truth", s.tellTruth)
	log.Fatal(http.Serve(listener, routes))
}

// A timedServer streams tokens on fixed times, and notes when each first token really left.
type timedServer struct {
	output int
	gap    time.Duration

	mutex sync.Mutex
	ttfts []float64
}

func (s *timedServer) complete(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return
	}
	arrived := time.Now()
	w.Header().Set("Content-Type", "text/event-stream")
	const head = `data: {"id":"cmpl-1","object":"text_completion","created":1798211405,"model":"tiny","choices":[`
	for i := range s.output {
		time.Sleep(time.Until(arrived.Add(firstToken + time.Duration(i)*s.gap)))
		finish := "null"
		if i == s.output-1 {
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
	fmt.Fprintf(w, head+`],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}}`+"\n\ndata: [DONE]\n\n", input, s.output, input+s.output)
}

// tellTruth answers with the count of requests, and their median TTFT in seconds.
func (s *timedServer) tellTruth(w http.ResponseWriter, _ *http.Request) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	fmt.Fprintln(w, len(s.ttfts), *metrics.Describe(s.ttfts).P50)
}
