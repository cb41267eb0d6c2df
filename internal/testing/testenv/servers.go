package testenv

import (
	"bufio"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// FreePort returns a loopback port on which nothing listens. It is below the range from
// which the kernel hands out ports, or a server's other sockets could take it first.
func FreePort(t testing.TB) string {
	t.Helper()
	for range 100 {
		port := strconv.Itoa(18_000 + rand.IntN(11_000))
		// The UDP port of that number keeps every other test from choosing it.
		reservation, err := net.ListenPacket("udp", "127.0.0.1:"+port)
		if err != nil {
			continue
		}
		t.Cleanup(func() { reservation.Close() })
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			listener.Close()
			return port
		}
	}
	t.Fatal("found no free port")
	return ""
}

// Start starts a process that is killed when the test ends. Its standard error
// is shown if the test fails.
func Start(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended already
		_ = cmd.Wait()
		if text, _ := os.ReadFile(log.Name()); t.Failed() && len(text) > 0 {
			t.Logf("%s said:\n%s", filepath.Base(cmd.Path), text[max(0, len(text)-4000):])
		}
	})
}

// Serve starts a server that prints URLs, and returns the first count of them.
func Serve(t testing.TB, cmd *exec.Cmd, count int) []string {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	Start(t, cmd)
	var urls []string
	for lines := bufio.NewScanner(stdout); len(urls) < count; urls = append(urls, lines.Text()) {
		if !lines.Scan() {
			t.Fatalf("%v ended after %d of %d URLs", cmd.Args, len(urls), count)
		}
	}
	return urls
}

// Eventually waits up to a minute for a condition to hold.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Answers reports whether a GET of url gives status 200.
func Answers(url string) bool {
	client := http.Client{Timeout: 30 * time.Second}
	resp, err := client.Get(url)
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// Llama starts llama.cpp's server on a tiny model with random weights, and
// returns its URL. It has four slots of 32,768 tokens; flags are added last.
func Llama(t testing.TB, flags ...string) string {
	t.Helper()
	server := Program(t, "llama-server")
	model := filepath.Join(t.TempDir(), "tiny.gguf")
	if output, err := exec.Command(Build(t, "internal/testing/tinymodel"), model).CombinedOutput(); err != nil {
		t.Fatalf("writing the model: %v\n%s", err, output)
	}
	port := FreePort(t)
	// With -sps 0, sessions that share a prefix do not overwrite each other's slot.
	Start(t, exec.Command(server, append([]string{
		"-m", model, "--alias", "tiny", "--host", "127.0.0.1", "--port", port, "-t", "1", "-c", "131072",
		"-np", "4", "-sps", "0", "--threads-http", "16", "--metrics", "--no-ui", "--offline",
	}, flags...)...))
	url := "http://127.0.0.1:" + port
	Eventually(t, "llama-server", func() bool { return Answers(url + "/health") })
	return url
}
