package routers_test

import (
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
)

const dynamoURL = "http://127.0.0.1:8000"

// startDynamo starts a recipe of Dynamo, and waits for so many mockers.
func startDynamo(t *testing.T, recipe recipe, mockers int) *router {
	router := recipe.start(t, "dynamo", "MODEL=tiny", "MODEL_PATH="+realtest.Model(t), "DYN_FILE_KV="+t.TempDir())
	router.awaitCount(t, dynamoURL+"/health", `"endpoint":"generate"`, mockers)
	return router
}

func TestRealDynamo(t *testing.T) {
	router := startDynamo(t, readRecipe(t, "Dynamo"), 2)

	t.Run("sessions stay", func(t *testing.T) {
		run := router.replay(t, "")
		checkNoMoves(t, run)
		checkNamed(t, run, 2)
	})
	t.Run("extra fields of the user's keep ours", func(t *testing.T) {
		for _, record := range router.replay(t, `--extra-body '{"nvext":{"extra_fields":["timing"]}}'`).Records {
			if record.ReplyFed != (record.TurnID > 1) || record.RoutedInstance == nil {
				t.Fatalf("%s has its reply fed: %t, and the worker %v", record.RequestID, record.ReplyFed, record.RoutedInstance)
			}
		}
	})
	t.Run("the probe names its hold on a reused connection", func(t *testing.T) {
		checkSays(t, probe(t, 3, "--endpoint "+dynamoURL), "fail streams", "delayed ACK", "pass prefix_reuse")
	})
}

func TestRealDynamoDisaggregated(t *testing.T) {
	router := startDynamo(t, readRecipe(t, "Dynamo, disaggregated"), 4)
	run := router.replay(t, "")
	checkNoMoves(t, run)
	checkNamed(t, run, 2)
	if analysis := run.Analysis(); !analysis.Disaggregated || len(analysis.DecodeWorkers) != 2 {
		t.Errorf("disaggregated: %t, with %d decode workers", analysis.Disaggregated, len(analysis.DecodeWorkers))
	}
}

func TestRealDynamoSaturated(t *testing.T) {
	recipe := readRecipe(t, "Dynamo")
	recipe.servers[1] += " --max-num-seqs 1"
	run := startDynamo(t, recipe, 2).run(t, 0, "replay "+realtest.Sessions(t, 48, turns)+" --concurrency 24", "")

	mostWaiting := 0.0
	for _, row := range run.Scrapes(t) {
		mostWaiting = max(mostWaiting, *row.Waiting)
	}
	if mostWaiting < 10 {
		t.Errorf("at most %v of 24 requests waited, before two workers that run one each", mostWaiting)
	}
	if slow := run.Analysis().SlowRequests; 2*slow.Causes["hot_worker_queue"] <= slow.Count {
		t.Errorf("the slow requests have the causes %v, want the queue", slow.Causes)
	}
}
