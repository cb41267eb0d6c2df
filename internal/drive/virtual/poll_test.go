package virtual

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// byKVUsage has a decision's score show the reading that it saw.
func byKVUsage(config cluster.Config) cluster.Config {
	config.Routing.Policy = route.LLMD
	config.Routing.Options = []string{"queue-scorer=0", "prefix-cache-scorer=0", "kv-cache-utilization-scorer=1"}
	return config
}

// blocksSeen returns how many blocks each decision took its worker to use, by its time in ms.
func blocksSeen(t *testing.T, config cluster.Config, fullLogs bool, all ...shot) map[int]int {
	dir, seen := t.TempDir(), make(map[int]int)
	play(t, config, Options{Dir: dir, FullLogs: fullLogs}, session.Player{}, shots(t, all...))
	for line := range bytes.Lines(testenv.Must(os.ReadFile(filepath.Join(dir, schema.BreakdownFile)))) {
		var row schema.BreakdownRow
		if err := json.Unmarshal(line, &row); err != nil {
			t.Fatal(err)
		}
		seen[int((row.DecidedAt-1e9)*1000+0.5)] = int((1 - *row.ChosenScore) * float64(config.Simulator.Engine.Blocks))
	}
	return seen
}

func TestADecisionSeesTheLastPoll(t *testing.T) {
	// The first request has 10 blocks, takes another with its second step, and one more every 160 ms until it ends at 1,001 ms.
	// The others leave within 20 ms.
	all := []shot{{atMs: 0, input: 1, output: 1}, {atMs: 11, input: 160, output: 99}}
	for _, ms := range []int{22, 49, 51, 72, 399, 722, 1022, 1051} {
		all = append(all, shot{atMs: ms, input: 1, output: 1})
	}
	const want = "map[0:0 11:0 22:0 49:0 51:11 72:11 399:13 722:15 1022:17 1051:0]"
	for _, fullLogs := range []bool{false, true} { // without them, steps are joined
		if got := fmt.Sprint(blocksSeen(t, byKVUsage(oneWorker()), fullLogs, all...)); got != want {
			t.Errorf("full logs %v: got %s, want %s", fullLogs, got, want)
		}
	}
}

func TestJoinedStepsDoNotChangeWhatPollsShow(t *testing.T) {
	config, arrivals := testConfig(), smallAgents(t, 40, 150, 300*time.Millisecond)
	config.Workers, config.Routing.Policy = 6, route.LLMD
	joined := play(t, config, Options{}, session.Player{}, arrivals)
	if stepwise := play(t, config, Options{Dir: t.TempDir(), FullLogs: true}, session.Player{}, arrivals); !reflect.DeepEqual(joined, stepwise) {
		t.Errorf("joined: %q\nstep by step: %q", fates(joined), fates(stepwise))
	}
}
