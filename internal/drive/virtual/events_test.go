package virtual

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// playPlan plays events after which workers take 100 ms to start. It returns each change as MS:WORKER:STATE.
func playPlan(t *testing.T, config cluster.Config, events string, player session.Player, arrivals iter.Seq[workload.Arrival]) (records []metrics.Record, changes string) {
	plan := cluster.Plan{Startup: 100 * time.Millisecond}
	for text := range strings.FieldsSeq(events) {
		var e cluster.Event
		if err := e.Set(text); err != nil {
			t.Fatal(err)
		}
		plan.Events = append(plan.Events, e)
	}
	options := Options{OnEvent: func(row schema.EventRow) {
		changes += fmt.Sprintf(" %.0f:%d:%s", math.Round(1000*(row.Unix-1e9)), row.Index, row.Change)
	}}
	schedule := event{0, func(c *Cluster) { c.Schedule(plan, c.origin) }}
	records = playWith(t, []event{schedule}, config, options, player, arrivals)
	return records, strings.TrimSpace(changes)
}

func TestEventsCostWhatTheyMust(t *testing.T) {
	single := func(c *cluster.Config) { c.Workers = 1 }
	pairs := func(connector route.Connector) func(*cluster.Config) {
		return func(c *cluster.Config) { sides(c, 1, 2).Connector = connector }
	}
	// The first request has its prefill until 20 ms, and ends at 120 ms, or at 131 ms with a transfer. The second comes at 500 ms.
	for _, test := range []struct {
		cluster                func(*cluster.Config)
		events, fates, changes string
	}{
		{single, "", "0 ok 0, 0 ok 1008", ""},
		{single, "55ms:kill", "0 truncated, 0 ok 0", "55:0:killed 155:0:ready"},
		{single, "55ms:lose", "0 truncated, nowhere http", "55:0:killed"},
		{single, "55ms:drain", "0 ok 0, 0 ok 0", "55:0:draining 120:0:gone 220:0:ready"},
		{single, "55ms:add 300ms:lose", "0 ok 0, 1 ok 0", "55:1:starting 155:1:ready 300:0:killed"},
		{single, "450ms:add", "0 ok 0, 0 ok 1008", "450:1:starting 550:1:ready"},
		{func(*cluster.Config) {}, "55ms:rolling", "0 ok 0, 1 ok 0", "55:0:draining 120:0:gone 220:0:ready 220:1:draining 220:1:gone 320:1:ready"},
		{func(c *cluster.Config) { c.Workers, c.Simulator.Engine.HostBytes = 1, 1<<30 }, "200ms:kill", "0 ok 0, 0 ok 0", "200:0:killed 300:0:ready"},
		{func(c *cluster.Config) { c.Workers, c.Simulator.Ranks = 1, 2 }, "55ms:kill", "0 truncated, 0 ok 0", "55:0:killed 155:0:ready"},

		{pairs(route.NIXL), "15ms:kill", "0 http, 0 ok 0", "15:0:killed 115:0:ready"},
		{pairs(route.NIXL), "25ms:kill", "0 stream_error, 0 ok 0", "25:0:killed 125:0:ready"},
		{pairs(route.NIXL), "55ms:kill", "0 ok 0, 0 ok 0", "55:0:killed 155:0:ready"},
		// It keeps the KV until the decode worker has given a token.
		{pairs(route.NIXL), "15ms:drain", "0 ok 0, 0 ok 0", "15:0:draining 31:0:gone 131:0:ready"},
		{pairs(route.NIXL), "15ms:kill:decode", "0 ok 0, 0 ok 1008", "15:1:killed 115:1:ready"},
		{pairs(route.NIXL), "15ms:kill:2:decode", "0 http, 0 ok 1008", "15:1:killed 15:2:killed 115:1:ready 115:2:ready"},
		{pairs(route.NIXL), "55ms:kill:decode", "0 truncated, 0 ok 1008", "55:1:killed 155:1:ready"},
		{pairs(route.Mooncake), "15ms:kill:decode", "0 truncated, 0 ok 1023", "15:1:killed 115:1:ready"},
	} {
		config := testConfig()
		test.cluster(&config)
		records, changes := playPlan(t, config, test.events, session.Player{}, shots(t, samePrompt(0), samePrompt(500)))
		got := strings.ReplaceAll(strings.Join(fates(records), ", "), Endpoint+"-", "")
		if got != test.fates || changes != test.changes {
			t.Errorf("%s: got %q and %q, want %q and %q", test.events, got, changes, test.fates, test.changes)
		}
	}
}

func TestARetryPrefillsAgainOnAnotherWorker(t *testing.T) {
	config := testConfig()
	config.Routing.Policy = route.Unified
	records, _ := playPlan(t, config, "255ms:lose", session.Player{Retries: 1}, shots(t, samePrompt(0), samePrompt(200)))
	if got, want := fates(records), []string{"http://sim-0 ok 0", "http://sim-0 truncated", "http://sim-1 ok 0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// playWith also checks that no worker is left with a request or a block.
func TestDrainsAndNewWorkersFailNoRequestUnderAnyPolicy(t *testing.T) {
	for _, policy := range route.DefaultPolicy.Choices() {
		for name, layout := range layouts {
			config := testConfig()
			layout.apply(&config, policy)
			config.Simulator.Ranks = 2
			events := "0s:add 200ms:rolling"
			if config.Disaggregated() {
				events = "0s:add:prefill 0s:add:decode 200ms:rolling"
			}
			records, changes := playPlan(t, config, events, session.Player{}, smallAgents(t, 40, 20, 300*time.Millisecond))
			failed := slices.ContainsFunc(records, func(r metrics.Record) bool { return r.Status != metrics.StatusOK })
			if restarts := strings.Count(changes, "gone"); failed || restarts != config.WorkerCount()+strings.Count(events, "add") {
				t.Errorf("%s, %s: some request failed: %v; the changes: %s", policy, name, failed, changes)
			}
		}
	}
}
