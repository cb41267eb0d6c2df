package realtest_test

import (
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestMain(m *testing.M) { realtest.Main(m) }

func TestRealNamespacesHoldNothingOfTheMachine(t *testing.T) {
	realtest.Isolated(t)
	for _, device := range testenv.Must(net.Interfaces()) {
		if device.Flags&net.FlagUp != 0 && device.Flags&net.FlagLoopback == 0 {
			t.Errorf("%s is up", device.Name)
		}
	}
	if os.Getppid() != 1 {
		t.Errorf("the parent is process %d, so servers could outlive the tests", os.Getppid())
	}
	if entries := testenv.Must(os.ReadDir(os.Getenv("HOME"))); len(entries) > 0 {
		t.Errorf("HOME holds %v", entries)
	}
	allowed := []string{"PATH", "HOME", "TMPDIR", "CI", "TURNLOAD_TEST_INSTALLED", "PWD", "SHLVL", "_"}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); !slices.Contains(allowed, name) {
			t.Errorf("%s is set", name)
		}
	}
}

// startSimulator starts a worker as a child of the server's shell, which a kill of the shell alone would leave.
func startSimulator(t testing.TB) string {
	address := "127.0.0.1:" + testenv.FreePort(t)
	realtest.Start(t, realtest.Shell("turnload sim --workers 1 --listen "+address+" & wait"), "http://"+address+"/v1/models")
	return "http://" + address
}

func TestRealServerEndsWithItsTestUnlessShared(t *testing.T) {
	realtest.Isolated(t)
	shared := realtest.Shared(startSimulator)
	var own, first string
	t.Run("first", func(t *testing.T) {
		own, first = startSimulator(t), shared(t)
	})
	testenv.Eventually(t, "the end of the test's own server", func() bool { return !testenv.Answers(own + "/v1/models") })
	if second := shared(t); second != first {
		t.Fatalf("the shared server was at %s, and is at %s", first, second)
	}

	run := realtest.Load(t, "srr --rate 20 --duration 1s --max-turns 1 --shrink 32 --endpoint "+first)
	sent := 0
	for _, record := range run.Records {
		sent += record.InputTokens()
	}
	if counted := realtest.Counter(t, first, "vllm:prompt_tokens_total"); sent == 0 || counted != float64(sent) {
		t.Errorf("the server counted %v prompt tokens, and the records %d", counted, sent)
	}
}
