package sweep

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestServersGetTimeToWriteTheirLastSteps(t *testing.T) {
	testenv.Long(t)
	dir := t.TempDir()
	// The cell's address answers once its command has started.
	engine := new(testenv.Perfect)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := os.Stat(filepath.Join(dir, "started")); err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		engine.ServeHTTP(w, r)
	}))
	defer server.Close()
	var spec run.Spec
	spec.Out, spec.Endpoints, spec.WaitS = filepath.Join(dir, "run"), []string{server.URL}, 60
	servers := Servers{Dir: dir, Servers: folder.Servers{Commands: []string{"trap 'touch ended; exit' TERM; sleep 120 & touch started; wait"}}}
	ctx, died := context.WithCancelCause(t.Context())
	defer died(nil)
	stop := testenv.Must(servers.start(ctx, died, &spec, "cell", io.Discard))

	loadEnded := time.Now()
	if err := stop(); err != nil {
		t.Fatal(err)
	}
	const pluginFlushInterval = 100 * time.Millisecond
	if grace := testenv.Must(os.Stat(filepath.Join(dir, "ended"))).ModTime().Sub(loadEnded); grace < 2*pluginFlushInterval {
		t.Errorf("SIGTERM came %v after the load", grace)
	}
}

func TestTheServersOfAReleasedSweepAreComparedByTheirText(t *testing.T) {
	earlier := folder.Servers{Commands: []string{"serve (a) --api-key [hidden]"}, Env: []string{"BLOCKS=1", "HF_TOKEN=[hidden]"}}
	for _, c := range []struct {
		command, blocks string
		want            bool
	}{
		{"serve (a) --api-key k", "BLOCKS=1", true},
		{"serve (b) --api-key k", "BLOCKS=1", false},
		{"serve (a) --api-key k", "BLOCKS=12", false},
	} {
		now := Servers{Servers: folder.Servers{Commands: []string{c.command}, Env: []string{c.blocks, "HF_TOKEN=t"}}}
		if got := now.comparison()(earlier); got != c.want {
			t.Errorf("%+v: the same servers: %v", c, got)
		}
	}
}

func TestALogLosesEveryKeyOfAList(t *testing.T) {
	servers := Servers{Servers: folder.Servers{Commands: []string{`vllm serve Qwen --api-key first "$NEXT" 'third' --port 8000`}, Env: []string{"NEXT=second"}}}
	got := servers.secrets(client.Config{}).Hide("Qwen ['first', 'second', 'third'] 8000")
	if want := "Qwen ['[hidden]', '[hidden]', '[hidden]'] 8000"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
