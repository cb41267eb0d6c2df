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
	spec := run.Spec{Out: filepath.Join(dir, "run")}
	spec.Server.Endpoints, spec.Server.Wait = []string{server.URL}, time.Minute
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

func TestTheFlagsOfAReleasedSweepAreTodays(t *testing.T) {
	if !sameFlag(`--extra-body={"api_key":"abcd"}`, `--extra-body={"api_key":"[hidden]"}`) || !sameFlag("--block-size=64", "--trace-block-size=64") {
		t.Error("a run of the release would not be kept")
	}
	if sameFlag(`--extra-body={"top_k":1}`, `--extra-body={"top_k":2}`) || sameFlag("--block-size=64", "--engine-block-size=64") {
		t.Error("a run with other settings would be kept")
	}
}

func TestALogLosesEveryKeyOfAList(t *testing.T) {
	servers := Servers{Servers: folder.Servers{Commands: []string{`vllm serve Qwen --api-key first "$NEXT" 'third' --port 8000`}, Env: []string{"NEXT=second"}}}
	got := servers.secrets(client.Config{}).Hide("Qwen ['first', 'second', 'third'] 8000")
	if want := "Qwen ['[hidden]', '[hidden]', '[hidden]'] 8000"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
