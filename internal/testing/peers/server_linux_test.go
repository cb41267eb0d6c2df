package peers

import (
	"context"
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
	"github.com/turnload/turnload/internal/testing/testenv"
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
	listener := testenv.Must(stampArrivals(testenv.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))))
	fmt.Println(listener.Addr())
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/completions", s.complete)
	routes.HandleFunc("GET /truth", s.tellTruth)
	server := http.Server{Handler: routes, ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}}
	log.Fatal(server.Serve(listener))
}

type connKey struct{}

// A timedServer streams tokens on fixed times, and notes when each first token really left.
type timedServer struct {
	output int
	gap    time.Duration

	mutex sync.Mutex
	// A TTFT counts from when the handler has the request, or from when the kernel
	// had it. In between, it waits for a server that shares its cores with the client.
	inHandler, atSocket []float64
}

func (s *timedServer) complete(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return
	}
	began, arrived := time.Now(), time.Unix(0, r.Context().Value(connKey{}).(*stampedConn).arrivedUnixNano.Load())
	w.Header().Set("Content-Type", "text/event-stream")
	const head = `data: {"id":"cmpl-1","object":"text_completion","created":1798211405,"model":"tiny","choices":[`
	for i := range s.output {
		time.Sleep(time.Until(began.Add(firstToken + time.Duration(i)*s.gap)))
		finish := "null"
		if i == s.output-1 {
			finish = `"length"`
		}
		fmt.Fprint(w, head+`{"index":0,"text":" token","logprobs":null,"finish_reason":`+finish+"}]}\n\n")
		if i == 0 {
			s.mutex.Lock()
			s.inHandler, s.atSocket = append(s.inHandler, time.Since(began).Seconds()), append(s.atSocket, time.Since(arrived).Seconds())
			s.mutex.Unlock()
		}
		w.(http.Flusher).Flush()
	}
	fmt.Fprintf(w, head+`],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}}`+"\n\ndata: [DONE]\n\n", input, s.output, input+s.output)
}

// tellTruth answers with the count of requests, and their median TTFTs in seconds.
func (s *timedServer) tellTruth(w http.ResponseWriter, _ *http.Request) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	fmt.Fprintln(w, len(s.inHandler), *metrics.Describe(s.inHandler).P50, *metrics.Describe(s.atSocket).P50)
}
