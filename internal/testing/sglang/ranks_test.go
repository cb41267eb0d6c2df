package sglang_test

import (
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
)

// This engine is not shared, since its controller of ranks spins on a core while it is idle.
func TestRealTwoRanks(t *testing.T) {
	realtest.Isolated(t)
	// With priorities, SGLang's gauges come both as totals and in parts.
	engine := startEngine(t, "31000", "--disable-overlap-schedule --dp-size 2 --enable-priority-scheduling --default-priority-value 0")
	direct := " --endpoint " + engine.url + " --scrape " + engine.url

	t.Run("a running request is counted once", func(t *testing.T) {
		run, _ := engine.load(t, 3, "replay --isl 16 --osl 800 --sessions 3 --concurrency 3"+direct)
		mostRunning := 0.0
		for _, row := range run.Scrapes(t) {
			mostRunning = max(mostRunning, *row.Running)
		}
		if mostRunning != 3 {
			t.Errorf("at most %v requests ran, want 3", mostRunning)
		}
	})

	t.Run("its own routing is not taken for eviction", func(t *testing.T) {
		// SGLang gives requests to its ranks in turn, so each turn of a lone session moves.
		run, _ := engine.load(t, 6, "replay "+realtest.Sessions(t, 1, 6)+direct)
		reuse := run.Analysis().Reuse
		if run.Moves() != 5 || reuse.LostEvicted > 0 || !strings.Contains(run.Output, "rank") {
			t.Errorf("%d turns moved, and the reuse is %+v", run.Moves(), *reuse)
		}
	})

	t.Run("the proxy reads the size of the pools", func(t *testing.T) {
		if got, want := realtest.ShadowTokens(t, engine.url), realtest.Counter(t, engine.url, "sglang:max_total_num_tokens"); got != want {
			t.Errorf("it takes them to hold %v tokens, want %v", got, want)
		}
	})

	for _, api := range apis {
		t.Run("the proxy keeps sessions on their rank on "+api, func(t *testing.T) {
			run, logged := engine.load(t, 8*turns, "replay "+realtest.Sessions(t, 8, turns)+" --concurrency 3 --policy sticky --api "+api+" --worker "+engine.url)
			if moves := run.Moves(); moves > 0 {
				t.Errorf("%d turns left their session's rank", moves)
			}
			if workers := run.Analysis().Workers; len(workers) != 2 {
				t.Errorf("the analysis has %d workers, want one for each rank", len(workers))
			}
			for _, record := range run.Records {
				if request, known := logged[record.RequestID]; known && request.Out.Info.Rank != *record.RoutedRank {
					t.Errorf("%s names rank %d, and ran on rank %d", record.RequestID, *record.RoutedRank, request.Out.Info.Rank)
				}
			}
		})
	}
}
