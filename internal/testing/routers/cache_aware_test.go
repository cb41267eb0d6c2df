package routers_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

const (
	hitTolerance = 0.03
	// shareTolerance is the part of all requests that would have to move to make the sorted shares equal.
	shareTolerance = 0.1

	cacheAwareWorkers = 4
	toRouter          = " --server vllm --model tiny --max-context 10000 --endpoint "
)

// A scenario is a workload and its workers. Turns keep to their recorded times, and a request takes
// as long whatever its size. So what a router sees depends little on how busy the machine is.
type scenario struct {
	sessionRate              float64
	systemPrompt, poolBlocks int
	// timing has the settings that decide how long a request takes.
	timing string
}

// An outcome is a run's hit ratio, and its workers' shares of the requests from the largest down.
type outcome struct {
	hitRatio float64
	shares   []float64
}

func TestRealCacheAware(t *testing.T) {
	testenv.Real(t)
	// A first turn adds some 1,200 tokens, so a long system prompt counts as a match and a short one does not.
	long := scenario{2.5, 3000, 1700, "request-time: 1s, step-time: 1ms"}
	// Which sessions share a worker is chance here, so it takes more of them.
	short := scenario{5, 200, 3000, "request-time: 500ms, step-time: 1ms"}
	// By default smg spills at a lead of a few requests, so it gathers only under a light load.
	light := scenario{0.6, 3000, 660, "step-time: 1ms"}
	// Here requests hold their KV for long enough that polls see it.
	slowSteps := scenario{2.5, 3000, 1700, "step-time: 700ms"}

	// The cases mostly wait, so all run at once, whatever -parallel is.
	var cases sync.WaitGroup
	defer cases.Wait()
	for _, c := range []struct {
		router, name, api string
		scenario          scenario
		options           string
		// rival is a policy that the test must be able to tell from the real router.
		rival string
	}{
		{"sglang-router", "gathers", "chat", long, "", "sticky"},
		{"sglang-router", "spreads", "chat", short, "", "round_robin"},
		{"sglang-router", "balances", "chat", long, "balance_abs_threshold=5 balance_rel_threshold=2", "cache_aware"},
		// It goes by load alone whenever /render takes over a second, so only the lightest case sends chats.
		{"vllm-router", "gathers", "chat", light, "", "sticky"},
		{"vllm-router", "spreads", "completions", short, "", "round_robin"},
		{"vllm-router", "balances", "completions", long, "balance_abs_threshold=4 balance_rel_threshold=2", "cache_aware"},
		{"smg", "gathers", "chat", light, "", "sticky"},
		{"smg", "spreads", "chat", short, "", "round_robin"},
		{"smg", "balances", "chat", long, "balance_abs_threshold=1", "cache_aware"},
		{"smg", "polls", "chat", slowSteps, "load_monitor_interval=1 worker_overload_token_usage=0.1", "cache_aware --policy-option router=smg"},
	} {
		cases.Go(func() {
			t.Run(c.router+" "+c.name, func(t *testing.T) {
				options := strings.Fields(c.options)
				load := c.scenario.load(t)
				measured := c.scenario.measure(t, load+" --api "+c.api, c.router, options)

				model := strings.Join(append([]string{"--policy cache_aware", "router=" + c.router}, options...), " --policy-option ")
				predicted := c.scenario.predict(t, load, model)
				t.Logf("measured %v, predicted %v", measured, predicted)
				if !predicted.isWithin(1, measured) {
					t.Error("the model does not predict the router")
				}
				if roomy := c.scenario.predict(t, load, model+" --num-gpu-blocks-override 100000"); roomy.hitRatio < predicted.hitRatio+hitTolerance {
					t.Errorf("too little is evicted: large pools give %v", roomy)
				}
				if rival := c.scenario.predict(t, load, "--policy "+c.rival); rival.isWithin(2, measured) {
					t.Errorf("%s predicts the router about as well, with %v", c.rival, rival)
				}
			})
		})
	}
}

func TestRealCacheAwareDisaggregated(t *testing.T) {
	testenv.Real(t)
	replay := func(t *testing.T, program string, workers []string) realtest.Run {
		url, _ := deploy(t, program, nil, true, fmt.Sprintf("--prefill %s --prefill %s --decode %s --decode %s", workers[0], workers[1], workers[2], workers[3]))
		run := realtest.Load(t, "replay "+realtest.Sessions(t, sessions, turns)+" --concurrency 6 --api chat"+toRouter+url)
		run.Succeeded(t, sessions*turns)
		return run
	}
	t.Run("vllm-router keeps sessions", func(t *testing.T) {
		checkNoMoves(t, replay(t, "vllm-router", simulate(t, 5, "--prefill-workers 2 --decode-workers 2")[1:]))
	})
	// It sends a request to both sides at once, which plain workers can answer.
	t.Run("sglang-router scatters them", func(t *testing.T) {
		if replay(t, "sglang-router", simulate(t, 4, "--workers 4")).Moves() == 0 {
			t.Error("no turn left its session's worker")
		}
	})
}

// load returns the command that plays the scenario's sessions.
func (s scenario) load(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	realtest.Turnload(t, fmt.Sprintf("trace synth --sessions 500 --rate %v --turns 8 --max-turns 4 --think 5s"+
		" --system-prompt %d --first-message 1200 --new-tokens 300 --max-context 10000 -o %s", s.sessionRate, s.systemPrompt, path))
	return "replay " + path + " --dispatch timestamp --duration 75s --warmup 0s --drain 0s --max-output 1"
}

// workers returns the flags of the scenario's workers.
func (s scenario) workers(t *testing.T) string {
	profile := filepath.Join(t.TempDir(), "worker.yaml")
	testenv.WriteFile(t, profile, fmt.Sprintf(
		"engine_profile: 1\nsettings: {num-gpu-blocks-override: %d, %s, token-time: 1us, context-time: 1us, attention-time: 1ns}\n", s.poolBlocks, s.timing))
	return fmt.Sprintf("--workers %d --engine-profile %s", cacheAwareWorkers, profile)
}

// deploy starts a real router by its model's own command line, and waits until it knows all workers.
func deploy(t *testing.T, program string, options []string, disaggregated bool, workerFlags string) (url, metricsURL string) {
	config := route.DefaultConfig()
	config.Policy, config.PrefillRouting = route.CacheAware, route.SideRouting(route.CacheAware)
	config.Options = append(options, "router="+program)
	port, metricsPort := testenv.FreePort(t), testenv.FreePort(t)
	command := fmt.Sprintf("%s --host 127.0.0.1 --port %s --prometheus-host 127.0.0.1 --prometheus-port %s %s",
		config.Deployments(disaggregated)[0].Text, port, metricsPort, workerFlags)
	router, url := recipe{servers: []string{command}}.start(t, program), "http://127.0.0.1:"+port
	if program == "vllm-router" {
		router.front.Await(t, url+"/health")
	} else {
		router.awaitCount(t, url+"/workers", healthy, cacheAwareWorkers)
	}
	return url, "http://127.0.0.1:" + metricsPort
}

// measure plays the load through a real router.
func (s scenario) measure(t *testing.T, load, program string, options []string) outcome {
	workers := simulate(t, cacheAwareWorkers, s.workers(t))
	url, metricsURL := deploy(t, program, options, false, "--worker-urls "+strings.Join(workers, " "))
	run := realtest.Load(t, load+toRouter+url)
	if failed := run.Summary.Errored.Steady; failed > 0 {
		t.Fatalf("%d requests failed", failed)
	}
	if late := realtest.Counter(t, metricsURL, "vllm_router_prefix_routing_decisions_total", "outcome=missing_tokens"); late > 0 {
		t.Logf("the router got no token ids for %v requests", late)
	}
	var requests []float64
	for _, worker := range workers {
		requests = append(requests, realtest.Counter(t, worker, "vllm:request_success_total"))
	}
	return newOutcome(run, requests)
}

// predict plays the load in virtual time.
func (s scenario) predict(t *testing.T, load, flags string) outcome {
	run := realtest.Load(t, load+" --virtual "+s.workers(t)+" "+flags)
	var workers []string
	requests := make([]float64, cacheAwareWorkers)
	for _, record := range run.Records {
		if record.RoutedInstance == nil {
			continue // the end of the run cut it off
		}
		if !slices.Contains(workers, *record.RoutedInstance) {
			workers = append(workers, *record.RoutedInstance)
		}
		requests[slices.Index(workers, *record.RoutedInstance)]++
	}
	return newOutcome(run, requests)
}

func newOutcome(run realtest.Run, requests []float64) outcome {
	o, total := outcome{hitRatio: *run.Summary.Windows.Steady.PrefixCacheHitRatio}, 0.0
	for _, count := range requests {
		total += count
	}
	for _, count := range slices.Backward(slices.Sorted(slices.Values(requests))) {
		o.shares = append(o.shares, count/total)
	}
	return o
}

// isWithin reports whether two outcomes differ by no more than a multiple of the tolerances.
func (o outcome) isWithin(multiple float64, other outcome) bool {
	moved := 0.0
	for i, share := range o.shares {
		moved += max(0, share-other.shares[i])
	}
	return math.Abs(o.hitRatio-other.hitRatio) <= multiple*hitTolerance && moved <= multiple*shareTolerance
}

func (o outcome) String() string {
	return fmt.Sprintf("hit ratio %.3f with shares %.2f", o.hitRatio, o.shares)
}
