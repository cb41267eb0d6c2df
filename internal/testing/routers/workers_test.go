package routers_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// simulate starts turnload's simulator, and returns the first count of its URLs.
// Its workers start at once, and no router tells them from vLLM's.
func simulate(t *testing.T, count int, flags string) []string {
	t.Helper()
	realtest.Isolated(t)
	args := strings.Fields("sim --listen 127.0.0.1:0 --served-model-name tiny " + flags)
	return testenv.Serve(t, exec.Command("turnload", args...), count)
}

// startBeforeTwoWorkers starts a recipe before two simulated workers, and returns their URLs too.
func (r recipe) startBeforeTwoWorkers(t *testing.T, program string, variables ...string) (*router, []string) {
	t.Helper()
	workers := simulate(t, 2, "--workers 2")
	return r.start(t, program, append(variables, "MODEL=tiny", "W1="+workers[0], "W2="+workers[1])...), workers
}

func checkNoMoves(t *testing.T, run realtest.Run) {
	t.Helper()
	if moves := run.Moves(); moves > 0 {
		t.Errorf("%d turns left their session's worker", moves)
	}
}

// checkStays checks the first run on some workers: no session moved, every worker
// got some, and together they counted the tokens that the records hold.
func checkStays(t *testing.T, run realtest.Run, workers []string) {
	t.Helper()
	checkNoMoves(t, run)
	recorded, counted := 0, 0
	for _, record := range run.Records {
		recorded += *record.CachedTokens
	}
	for _, worker := range workers {
		hits := int(realtest.Counter(t, worker, "vllm:prefix_cache_hits_total"))
		if hits == 0 {
			t.Errorf("%s got no session", worker)
		}
		counted += hits
	}
	if recorded != counted {
		t.Errorf("the records have %d cached tokens, and the workers counted %d", recorded, counted)
	}
}

// checkNamed checks that the records name one worker for each session, and so many in all.
func checkNamed(t *testing.T, run realtest.Run, count int) {
	t.Helper()
	workerOf, workers := make(map[string]string), make(map[string]bool)
	for _, record := range run.Records {
		if record.RoutedInstance == nil {
			t.Fatalf("%s names no worker", record.RequestID)
		}
		worker := *record.RoutedInstance
		if earlier, ok := workerOf[record.SessionID]; ok && earlier != worker {
			t.Errorf("%s went from %s to %s", record.RequestID, earlier, worker)
		}
		workerOf[record.SessionID], workers[worker] = worker, true
	}
	if len(workers) != count {
		t.Errorf("the records name %v, want %d workers", workers, count)
	}
}

// checkSays checks that an output holds each text, wherever its lines were broken.
func checkSays(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), text) {
			t.Errorf("it did not say %q:\n%s", text, output)
		}
	}
}

// probe runs turnload probe, checks its exit status, and returns what it said.
func probe(t *testing.T, status int, flags string) string {
	t.Helper()
	return realtest.Exits(t, status, realtest.Shell("turnload probe "+flags))
}
