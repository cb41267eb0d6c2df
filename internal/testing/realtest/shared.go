package realtest

import (
	"context"
	"os"
	"sync"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// Shared returns a function that calls start for the first test that asks, and gives
// later tests the same result. The servers and temporary folders that start makes
// last until the namespaces end, and its cleanups never run.
//
// A shared server keeps its cache and counters, so tests look at what a counter
// gains, and do not run in parallel on it.
func Shared[T any](start func(t testing.TB) T) func(t testing.TB) T {
	var (
		mutex   sync.Mutex
		first   *sharedStart
		started bool
		result  T
	)
	return func(t testing.TB) T {
		t.Helper()
		Isolated(t)
		mutex.Lock()
		defer mutex.Unlock()
		// A start that skipped is tried again, so that each test names what it lacks.
		isFirst := first == nil || (!started && first.Skipped())
		if isFirst {
			first = &sharedStart{TB: t}
		}
		used := first
		t.Cleanup(func() {
			for _, server := range used.servers {
				server.showOnFailure(t)
			}
		})
		if isFirst {
			result = start(first)
			started = true
		}
		if !started {
			t.Fatalf("its server did not start in %s", first.Name())
		}
		return result
	}
}

// A sharedStart stands in for the test that starts something shared, and outlives it.
type sharedStart struct {
	testing.TB
	servers []*Server
}

func (*sharedStart) Cleanup(func())           {}
func (*sharedStart) Context() context.Context { return context.Background() }
func (*sharedStart) TempDir() string          { return testenv.Must(os.MkdirTemp("", "")) }
