package grid

import (
	"fmt"
	"strings"
	"time"
)

// A traffic is a workload, with the targets and windows that suit it. Its times are for the default worker.
type traffic struct {
	name string
	// A trace is a public one, or is made from a workload profile. Without either, it is the built-in workload.
	sharedTrace, profile string
	// turns is the mean number of requests that an arrival brings.
	turns float64

	ttft, tpot  time.Duration
	prefillRate float64
	// The window is long enough for so many requests. Sessions need the least times to settle, however many workers share them.
	requests                        float64
	leastWarmup, leastWindow, drain time.Duration
	// edge is the arrivals a second and worker at the edge, by machine, without and with host memory. BenchmarkEdge finds them.
	edge [2][2]float64
}

func traffics() []traffic {
	weka := traffic{
		name: "weka", sharedTrace: "traces/weka", turns: 72, ttft: 5 * time.Second, tpot: 50 * time.Millisecond,
		requests: 5000, leastWarmup: 10 * time.Minute, leastWindow: 15 * time.Minute, drain: time.Minute,
		edge: [2][2]float64{{0.0015, 0.0024}, {0.00188, 0.002}},
	}
	claudeCode := weka
	claudeCode.name, claudeCode.sharedTrace, claudeCode.profile, claudeCode.turns = "claude-code", "", "claude-code", 61
	claudeCode.edge = [2][2]float64{{0.00184, 0.0027}, {0.002, 0.0021}}
	return []traffic{weka, claudeCode, {
		name: "mooncake", sharedTrace: "traces/mooncake/conversation_trace.jsonl.zst", turns: 1,
		ttft: time.Second, prefillRate: 15_000, tpot: 25 * time.Millisecond,
		requests: 6000, drain: 30 * time.Second,
		edge: [2][2]float64{{1.1, 1.2}, {0.41, 0.42}},
	}, {
		name: "built-in", turns: 7, ttft: 200 * time.Millisecond, tpot: 12 * time.Millisecond,
		requests: 8000, leastWarmup: 4 * time.Second, leastWindow: 8 * time.Second, drain: 2 * time.Second,
		edge: [2][2]float64{{1.62, 1.62}, {0.6, 0.6}},
	}}
}

// A machine is a kind of worker. Its host memory, if it has any, holds three pools.
type machine struct {
	name string
	// slowness multiplies the default worker's times, and with them the targets.
	slowness float64
	settings string
	hostGiB  int
}

func machines() []machine {
	return []machine{
		{name: "default", slowness: 1, hostGiB: 156},
		{name: "large", slowness: 3, settings: "time-scale=3 num-gpu-blocks-override=106496 kv-bytes-per-token=65536", hostGiB: 312},
	}
}

// A cell is a cluster and its load.
type cell struct {
	name    string
	traffic traffic
	machine machine
	host    bool
	workers int
	rate    float64
	heldOut bool
}

// gridCells returns every combination of the axes. Those whose positions on the axes have an
// odd sum are held out, so each half has every value of an axis, and every pair of values, equally often.
func gridCells() (cells []cell) {
	loads := []struct {
		name   string
		ofEdge float64
	}{{"light", 0.3}, {"middling", 0.65}, {"edge", 1}}
	for t, traffic := range traffics() {
		for m, machine := range machines() {
			for h, memory := range []string{"gpu", "host"} {
				for w, workers := range []int{4, 16, 64} {
					for l, load := range loads {
						cells = append(cells, cell{
							name:    fmt.Sprintf("%s/%s/%s/%d/%s", traffic.name, machine.name, memory, workers, load.name),
							traffic: traffic, machine: machine, host: h == 1, workers: workers,
							rate: traffic.edge[m][h] * load.ofEdge * float64(workers), heldOut: (t+m+h+w+l)%2 == 1,
						})
					}
				}
			}
		}
	}
	return cells
}

// growthCells returns series that give the load of 8 workers at the edge to more and more workers. They are halved as gridCells are.
func growthCells() (cells []cell) {
	for t, traffic := range traffics() {
		for m, machine := range machines() {
			for workers := 4; workers <= 64; workers *= 2 {
				cells = append(cells, cell{
					name:    fmt.Sprintf("%s/%s/gpu/%d/fixed", traffic.name, machine.name, workers),
					traffic: traffic, machine: machine, workers: workers, rate: 8 * traffic.edge[m][0], heldOut: (t+m)%2 == 1,
				})
			}
		}
	}
	return cells
}

// settings returns the flags of 'turnload srr' as key=value, but for the trace, the policy and the seed.
func (c cell) settings() string {
	t := c.traffic
	slowed := func(d time.Duration) time.Duration { return time.Duration(float64(d) * c.machine.slowness) }
	window := max(t.leastWindow, time.Duration(t.requests/t.turns/c.rate)*time.Second)
	warmup := max(t.leastWarmup, window/2)
	if t.turns == 1 {
		warmup = window // without sessions to prime, only the warm-up fills the caches
	}
	settings := fmt.Sprintf("virtual=true workers=%d rate=%.3g warm-start=%t warmup=%v duration=%v drain=%v slo-ttft=%v slo-tpot=%v %s",
		c.workers, c.rate, t.turns > 1, warmup, window, slowed(t.drain), slowed(t.ttft), slowed(t.tpot), c.machine.settings)
	if t.prefillRate > 0 {
		settings += fmt.Sprintf(" slo-prefill-rate=%g", t.prefillRate/c.machine.slowness)
	}
	if c.host {
		settings += fmt.Sprintf(" kv-offloading-size=%d", c.machine.hostGiB)
	}
	return strings.Join(strings.Fields(settings), " ")
}
