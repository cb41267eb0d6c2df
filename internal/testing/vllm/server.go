package vllm

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// Model is the name that a Server gives its model.
const Model = "tiny"

// Options say how a Server differs from the usual one, which has a context of 131,072
// tokens, a pool of 65,536 blocks of 16, and Hermes tool calls, and reports cached tokens.
type Options struct {
	// Flags of vllm serve come last, and so override the usual ones.
	Flags []string
	// Env holds variables as NAME=VALUE.
	Env []string
}

// A Server is one vllm serve. Its model calls a tool if a prompt ends in CALLTOOL.
type Server struct {
	*realtest.Server
	URL string
}

// Start starts a vLLM and waits for it. That takes half a minute of a core: see [realtest.Shared].
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	server := Launch(t, options)
	Await(t, server)
	return server
}

// Launch starts a vLLM without waiting for it, so that several can start at once.
func Launch(t testing.TB, options Options) *Server {
	t.Helper()
	port := testenv.FreePort(t)
	cmd := Command(t, options)
	cmd.Args = append(cmd.Args, "--port", port)
	return &Server{Server: realtest.Launch(t, cmd), URL: "http://127.0.0.1:" + port}
}

// Await waits until servers take requests.
func Await(t testing.TB, servers ...*Server) {
	t.Helper()
	for _, server := range servers {
		server.Await(t, server.URL+"/health")
	}
}

// DevMode, in Options.Env, gives a server the route that ResetCache needs.
const DevMode = "VLLM_SERVER_DEV_MODE=1"

// ResetCache empties the prefix cache of an idle server.
func (s *Server) ResetCache(t testing.TB) {
	t.Helper()
	response, err := http.Post(s.URL+"/reset_prefix_cache", "", nil)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatal("emptying the cache:", response, err)
	}
	response.Body.Close()
}

// Command returns the command that serves on vLLM's default port.
func Command(t testing.TB, options Options) *exec.Cmd {
	t.Helper()
	serve := []string{"-m", "vllm.entrypoints.cli.main", "serve", realtest.Model(t), "--served-model-name", Model}
	usual := strings.Fields(`--host 127.0.0.1 --disable-uvicorn-access-log --enforce-eager --distributed-executor-backend uni
		--max-model-len 131072 --max-num-batched-tokens 8192 --max-num-seqs 256
		--enable-prompt-tokens-details --enable-auto-tool-choice --tool-call-parser hermes`)
	cmd := python(t, slices.Concat(serve, usual, options.Flags)...)
	cmd.Env = append(cmd.Env, options.Env...)
	return cmd
}

// python returns a command of vLLM's Python that has the sleeping worker.
func python(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	prefix := filepath.Dir(realtest.Installed(t, "vllm/bin"))
	cmd := exec.Command(pythonFile("run"), args...)
	cmd.Env = append(os.Environ(), "PREFIX="+prefix)
	return cmd
}

func pythonFile(name string) string {
	return filepath.Join(testenv.Root(), "internal", "testing", "vllm", "python", name)
}
