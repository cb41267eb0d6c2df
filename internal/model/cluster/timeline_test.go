package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
)

// A testFleet has workers whose requests all end 5 s after a drain begins, and whose KV is fetched a second later.
type testFleet struct {
	t        *testing.T
	second   int
	requests [][]int // by worker and rank
	drained  map[int]int
	down     map[int]bool
}

func (f *testFleet) Loads() (loads []route.WorkerStats) {
	for index, ranks := range f.requests {
		for rank := range ranks {
			if since, drains := f.drained[index]; drains && f.second >= since+5 {
				ranks[rank] = 0
			}
			loads = append(loads, route.WorkerStats{WorkerState: schema.WorkerState{Index: index, Load: schema.Load{NumRequests: ranks[rank]}}})
		}
	}
	return loads
}

func (f *testFleet) HoldsJobs(index int) bool { return f.second == f.drained[index]+5 }
func (f *testFleet) URL(index int) string     { return fmt.Sprint(index) }
func (f *testFleet) Join(route.Role)          { f.requests = append(f.requests, []int{0}) }
func (f *testFleet) Drain(index int)          { f.drained[index] = f.second }

func (f *testFleet) Kill(index int) {
	if f.down[index] {
		f.t.Errorf("worker %d is killed twice", index)
	}
	f.down[index] = true
	clear(f.requests[index])
}

func (f *testFleet) Restart(index int) {
	if !f.down[index] {
		f.t.Errorf("worker %d is restarted while it is up", index)
	}
	f.down[index] = false
}

func TestTimeline(t *testing.T) {
	three, twoAndThree := Config{Workers: 3}, Config{PrefillWorkers: 3, DecodeWorkers: 2}
	for name, test := range map[string]struct {
		config   Config
		requests [][]int
		events   string
		want     string // each change as SECOND:WORKER:STATE
	}{
		"a kill takes the busiest over all ranks": {three, [][]int{{3, 0}, {2, 2}, {1, 0}}, "7s:kill", "7:1:killed 17:1:ready"},
		"a loss is for good":                      {three, [][]int{{1}, {2}, {3}}, "0s:lose:2 1s:kill", "0:2:killed 0:1:killed 1:0:killed 11:0:ready"},
		"an event takes only workers that are up": {three, [][]int{{3}, {2}, {1}}, "2s:kill:3 1s:drain", "1:0:draining 2:1:killed 2:2:killed 7:0:gone 12:1:ready 12:2:ready 17:0:ready"},
		"an idle worker is gone at once":          {three, [][]int{{0}, {0}, {0}}, "1s:drain", "1:0:draining 1:0:gone 11:0:ready"},
		"a new worker can be killed once ready":   {Config{Workers: 1}, [][]int{{0}}, "0s:add 5s:lose:2 10s:kill", "0:1:starting 5:0:killed 10:1:ready 10:1:killed 20:1:ready"},
		"a rollout keeps so many out": {three, [][]int{{1}, {0}, {0}}, "0s:rolling:2",
			"0:0:draining 0:1:draining 0:1:gone 6:0:gone 10:1:ready 10:2:draining 10:2:gone 16:0:ready 20:2:ready"},
		"a rollout passes over a worker that is down": {three, [][]int{{0}, {1}, {0}}, "0s:rolling 1s:lose",
			"0:0:draining 0:0:gone 1:1:killed 10:0:ready 10:2:draining 10:2:gone 20:2:ready"},
		"the smaller side loses first": {twoAndThree, [][]int{{9}, {0}, {0}, {1}, {2}}, "0s:lose", "0:4:killed"},
		"a side can be named":          {twoAndThree, [][]int{{0}, {1}, {0}, {5}, {5}}, "0s:lose:1:prefill", "0:1:killed"},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			fleet, start := &testFleet{t: t, requests: test.requests, drained: map[int]int{}, down: map[int]bool{}}, time.Unix(1000, 0)
			plan := Plan{Events: parseEvents(t, strings.Fields(test.events)...), Startup: 10 * time.Second}
			timeline := NewTimeline(plan, &test.config, fleet, start, func(row schema.EventRow) {
				got = append(got, fmt.Sprintf("%v:%d:%s", row.Unix-1000, row.Index, row.Change))
			})
			// A driver calls Advance only when the timeline asks for it.
			for ; fleet.second < 100; fleet.second++ {
				now := start.Add(time.Duration(fleet.second) * time.Second)
				if due, exists := timeline.Due(); exists && !due.After(now) || timeline.Drains() {
					timeline.Advance(now)
				}
			}
			if _, more := timeline.Due(); more || strings.Join(got, " ") != test.want {
				t.Errorf("got %v, want %s; more is due: %v", got, test.want, more)
			}
		})
	}
}
