package run

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestTheGateWaitsOutABacklog(t *testing.T) {
	// Each is worked off by being seen.
	var reported, hidden atomic.Int64
	worker := new(testenv.Perfect)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/metrics" {
			fmt.Fprintln(w, "vllm:num_requests_waiting", max(0, reported.Add(-1)+1))
			return
		}
		if r.Method == http.MethodPost && hidden.Add(-1) >= 0 {
			time.Sleep(time.Second)
		}
		worker.ServeHTTP(w, r)
	}))
	defer server.Close()

	var gate IdleGate
	for _, c := range []struct {
		backlog *atomic.Int64
		says    string
	}{{new(atomic.Int64), ""}, {&reported, "has 1 requests"}, {&hidden, "for one token"}} {
		c.backlog.Store(1)
		var said strings.Builder
		if err := gate.Wait(t.Context(), Server{Config: client.Config{Endpoints: []string{server.URL}}}, &said); err != nil || !strings.Contains(said.String(), c.says) {
			t.Errorf("the gate said %q and %v, want %q", &said, err, c.says)
		}
	}
}
