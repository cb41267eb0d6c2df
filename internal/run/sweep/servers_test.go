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

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/run"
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
