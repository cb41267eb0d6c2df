package virtual

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/drive/sim"
	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

// A layout puts a policy in charge of three workers, of which first has the lowest index.
type layout struct {
	first int
	apply func(*cluster.Config, string)
}

func sides(c *cluster.Config, prefill, decode int) *route.Config {
	c.Workers, c.PrefillWorkers, c.DecodeWorkers, c.Routing.Policy = 0, prefill, decode, ""
	return &c.Routing
}

var layouts = map[string]layout{
	"colocated": {0, func(c *cluster.Config, policy string) { c.Workers, c.Routing.Policy = 3, route.PolicyName(policy) }},
	"prefill":   {0, func(c *cluster.Config, policy string) { sides(c, 3, 1).PrefillRouting = route.SideRouting(policy) }},
	"decode":    {1, func(c *cluster.Config, policy string) { sides(c, 1, 3).DecodeRouting = route.SideRouting(policy) }},
	"both over mooncake": {3, func(c *cluster.Config, policy string) {
		r := sides(c, 3, 3)
		r.PrefillRouting, r.DecodeRouting, r.Connector = route.SideRouting(policy), route.SideRouting(policy), route.Mooncake
	}},
}

// A drivenCluster is a cluster in either driver.
type drivenCluster struct {
	play          func(session.Player) error
	stop, restart func(index int)
}

// A driver lets a script use a cluster that logs into dir, and closes it.
type driver func(t *testing.T, config cluster.Config, dir string, script func(drivenCluster))

func inVirtualTime(t *testing.T, config cluster.Config, dir string, script func(drivenCluster)) {
	v, arrivals := clock.NewVirtual(time.Unix(1e9, 0)), smallAgents(t, 4, 3, time.Millisecond)
	c := testenv.Must(New(v, config, Options{Dir: dir}))
	play := func(p session.Player) error { return p.Run(t.Context(), v, c, arrivals) }
	if err := v.Run(func() { script(drivenCluster{play, c.Kill, c.Restart}) }); err != nil || c.Close() != nil {
		t.Fatal("the clock or the logs failed:", err)
	}
}

func behindTheProxy(t *testing.T, config cluster.Config, dir string, script func(drivenCluster)) {
	testenv.Long(t)
	config.Simulator.Engine.Cost.Scale = 0.001
	c := testenv.Must(sim.Open(sim.Config{Config: config, Listen: "127.0.0.1:0", LogDir: dir, Warn: func(error) {}}))
	ctx, cancel := context.WithCancel(t.Context())
	closed := make(chan error)
	go func() {
		_, err := c.Serve(ctx)
		closed <- err
	}()
	arrivals := smallAgents(t, 4, 3, time.Millisecond)
	play := func(p session.Player) error {
		return p.RunHTTP(ctx, client.Config{Endpoints: c.URLs()[:1], Server: "vllm"}, arrivals)
	}
	script(drivenCluster{play, c.Kill, c.Restart})
	if cancel(); <-closed != nil {
		t.Error("the cluster failed")
	}
}

func TestEveryPolicyServesEverySideInBothDrivers(t *testing.T) {
	for _, policy := range route.SideRouting("").Choices() {
		for layoutName, layout := range layouts {
			if layoutName == "colocated" && (policy == route.InTurn || policy == route.BySession) {
				continue
			}
			for driverName, drive := range map[string]driver{"virtual": inVirtualTime, "proxy": behindTheProxy} {
				t.Run(policy+"/"+layoutName+"/"+driverName, func(t *testing.T) {
					config, dir := testConfig(), t.TempDir()
					layout.apply(&config, policy)
					served := 0
					drive(t, config, dir, func(c drivenCluster) { served = playOutages(t, c, layout.first) })
					checkBreakdown(t, config, dir, served)
				})
			}
		}
	}
}

// playOutages plays the same sessions while three workers come and go. A request to one that is down would fail.
func playOutages(t *testing.T, c drivenCluster, first int) (served int) {
	round := func(name string) {
		player := session.Player{Concurrency: 4, Salt: "salt", OnRecord: func(r metrics.Record) error {
			if served++; r.Status != metrics.StatusOK {
				return fmt.Errorf("a request ended as %s", testenv.Must(json.Marshal(r)))
			}
			return nil
		}}
		if err := c.play(player); err != nil {
			t.Errorf("with %s: %v", name, err)
		}
	}
	round("all workers")
	c.stop(first)
	c.stop(first + 1)
	round("only the third worker")
	c.restart(first)
	c.stop(first + 2)
	round("only the first, which has returned")
	c.restart(first + 1)
	c.restart(first + 2)
	round("all back")
	return served
}

func checkBreakdown(t *testing.T, config cluster.Config, dir string, served int) {
	routing, rows := config.Routing, 0
	for line := range bytes.Lines(testenv.Must(os.ReadFile(filepath.Join(dir, schema.BreakdownFile)))) {
		var row schema.BreakdownRow
		right := json.Unmarshal(line, &row) == nil && row.Decision != "" && config.Disaggregated() == (row.Disaggregation != nil)
		switch {
		case !right:
		case !config.Disaggregated():
			right = row.Policy == string(routing.Policy)
		case routing.DecodeRouting == route.InTurn:
			right = row.Policy == string(routing.PrefillRouting) && row.DecodePolicy == "" && row.DecodeDecision == ""
		default:
			right = row.Policy == string(routing.PrefillRouting) && row.DecodePolicy == string(routing.DecodeRouting) && row.DecodeDecision != ""
		}
		if rows++; !right {
			t.Fatalf("the breakdown has %s", line)
		}
	}
	if rows != served || served == 0 {
		t.Errorf("the breakdown has %d rows for %d requests", rows, served)
	}
}
