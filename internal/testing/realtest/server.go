package realtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// startLimit is generous: an engine's first start compiles its Python, on a machine that may be busy.
const startLimit = 10 * time.Minute

// A Server is a program that runs beside a test, with whatever it has started.
type Server struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

// Start starts a server and waits until a GET of readyURL gives status 200.
func Start(t testing.TB, cmd *exec.Cmd, readyURL string) *Server {
	t.Helper()
	server := Launch(t, cmd)
	server.Await(t, readyURL)
	return server
}

// Launch starts a server without waiting for it, so that several can start at once.
// It is killed when the test ends, and its output is shown if the test fails.
func Launch(t testing.TB, cmd *exec.Cmd) *Server {
	t.Helper()
	Isolated(t)
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	server := &Server{cmd: cmd, log: log.Name(), ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Await reports an early end
		close(server.ended)
	}()
	if start, ok := t.(*sharedStart); ok {
		start.servers = append(start.servers, server)
	}
	t.Cleanup(func() {
		server.Kill()
		server.showOnFailure(t)
	})
	return server
}

// Await waits until a GET of url gives status 200. It fails at once if the server ends.
func (s *Server) Await(t testing.TB, url string) {
	t.Helper()
	s.AwaitThat(t, url, func() bool { return testenv.Answers(url) })
}

// AwaitThat waits until a condition holds. It fails at once if the server ends.
func (s *Server) AwaitThat(t testing.TB, what string, holds func() bool) {
	t.Helper()
	limit := time.After(startLimit)
	for !holds() {
		select {
		case <-s.ended:
			t.Fatalf("the server ended with %v while the test waited for %s", s.cmd.ProcessState, what)
		case <-limit:
			t.Fatalf("gave up waiting for %s", what)
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// Wait waits for a program that ends by itself.
func (s *Server) Wait() { <-s.ended }

// Stop asks the server to end, as a scheduler would, and kills what is left after half a minute.
func (s *Server) Stop() {
	_ = s.cmd.Process.Signal(syscall.SIGTERM) // it may have ended already
	select {
	case <-s.ended:
	case <-time.After(30 * time.Second):
	}
	s.Kill()
}

// Kill ends the server and its process group at once.
func (s *Server) Kill() {
	_ = syscall.Kill(-s.cmd.Process.Pid, syscall.SIGKILL) // they may have ended already
	<-s.ended
}

// Output returns what the server has written to its standard output and error.
func (s *Server) Output() string { return string(testenv.Must(os.ReadFile(s.log))) }

func (s *Server) showOnFailure(t testing.TB) {
	if t.Failed() {
		output := s.Output()
		t.Logf("%.200s ended its output with:\n%s", strings.Join(s.cmd.Args, " "), output[max(0, len(output)-6000):])
	}
}
