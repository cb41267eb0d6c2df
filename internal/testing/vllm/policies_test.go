package vllm

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/drive/virtual"
	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// A contender is a policy, and whether its requests name their sessions.
type contender struct {
	policy          route.PolicyName
	noSessionHeader bool
}

// anonymous sends requests without their session.
type anonymous struct{ backend.Backend }

func (a anonymous) Do(ctx context.Context, req *backend.Request) *client.Result {
	req.SessionID = ""
	return a.Backend.Do(ctx, req)
}

// oneAtATime holds a virtual clock still while a real server answers. The trace
// alone then decides the order of the requests, however busy the machine is.
type oneAtATime struct {
	backend.Backend
	clock *clock.Virtual
}

func (o oneAtATime) Do(ctx context.Context, req *backend.Request) *client.Result {
	now, instant := o.clock.Now(), *req
	instant.OnDispatch, instant.OnFirstToken = func(time.Time) {}, func() {}
	req.OnDispatch(now)
	result := o.Backend.Do(ctx, &instant)
	req.OnFirstToken()
	result.Dispatch, result.FirstToken, result.LastToken, result.Finish = now, now, now, now
	return result
}

// A reuse is the share of all prompt tokens that were cached, and that one cache which never evicts would have had.
type reuse struct{ hit, ideal float64 }

// unequalSessions returns turns of four sessions at a time in a random order, each of which gives way to a new one when it ends.
// Most are small and brief, but up to two at a time are too large to share a small pool. All have the same system prompt.
func unequalSessions(t *testing.T, seed uint64) iter.Seq[workload.Arrival] {
	const requests, block = 240, 256
	type agent struct {
		hashIDs                     []int
		number, lastChat, turnsLeft int
	}
	random, agents, blocks := rand.New(rand.NewPCG(seed, 0)), [4]agent{}, 2
	var rows strings.Builder
	for chat := range requests {
		i, added := random.IntN(len(agents)), 1
		a := &agents[i]
		if a.turnsLeft == 0 {
			*a, added = agent{number: a.number + 1, hashIDs: []int{0, 1}, lastChat: -1, turnsLeft: 1 + random.IntN(5)}, 1+random.IntN(4)
			if i < 2 && a.number%3 == 1 {
				a.turnsLeft, added = 10+random.IntN(9), 32+random.IntN(12)
			}
		}
		for range added {
			a.hashIDs, blocks = append(a.hashIDs, blocks), blocks+1
		}
		fmt.Fprintf(&rows, `{"chat_id":%d,"parent_chat_id":%d,"timestamp":%d,"input_length":%d,"output_length":2,"block_size":%d,"hash_ids":%s}`+"\n",
			chat, a.lastChat, chat, len(a.hashIDs)*block, block, testenv.Must(json.Marshal(a.hashIDs)))
		a.lastChat, a.turnsLeft = chat, a.turnsLeft-1
	}
	return testenv.Must(formats.Read(t.Context(), "sessions", strings.NewReader(rows.String()), formats.Options{})).Recorded()
}

func (c contender) playSessions(t *testing.T, seed uint64, server backend.Backend) reuse {
	v, arrivals := clock.NewVirtual(time.Unix(1e9, 0)), unequalSessions(t, seed)
	if c.noSessionHeader {
		server = anonymous{server}
	}
	var prompt, cached, expected float64
	player := session.Player{Salt: "salt", Dispatch: session.DispatchTimestamp, OnRecord: func(r metrics.Record) error {
		if r.Status != metrics.StatusOK {
			return fmt.Errorf("%s ended as %s", r.RequestID, r.Status)
		}
		prompt, cached, expected = prompt+float64(r.InputTokens()), cached+float64(*r.CachedTokens), expected+float64(*r.ExpectedCachedTokens)
		return nil
	}}
	var err error
	if clockErr := v.Run(func() { err = player.Run(t.Context(), v, oneAtATime{server, v}, arrivals) }); clockErr != nil || err != nil {
		t.Fatal(c.policy, clockErr, err)
	}
	return reuse{cached / prompt, expected / prompt}
}

// ownTime is a simulated cluster on a clock of its own, which runs only while it answers.
type ownTime struct {
	*virtual.Cluster
	clock *clock.Virtual
}

func (o ownTime) Do(ctx context.Context, req *backend.Request) (result *client.Result) {
	_ = o.clock.Run(func() { result = o.Cluster.Do(ctx, req) }) // a request always ends
	return result
}

// simulate plays the sessions on a model of the two small engines.
func (c contender) simulate(t *testing.T, seed uint64) reuse {
	config, v := cluster.DefaultConfig(), clock.NewVirtual(time.Unix(1e9, 0))
	config.Workers, config.Routing.Policy = 2, c.policy
	config.Simulator.MaxModelLen, config.Simulator.Engine.Blocks = smallPool*16, smallPool
	return c.playSessions(t, seed, ownTime{testenv.Must(virtual.New(v, config, virtual.Options{})), v})
}

// hitRatios are those of the same sessions under each contender.
type hitRatios struct{ sticky, unified, workingSet, withoutSessionHeader float64 }

func playAll(play func(contender) float64) hitRatios {
	return hitRatios{
		play(contender{policy: route.Sticky}), play(contender{policy: route.Unified}),
		play(contender{policy: route.WorkingSet}), play(contender{policy: route.WorkingSet, noSessionHeader: true}),
	}
}

func (h hitRatios) workingSetWins() bool {
	return min(h.workingSet, h.withoutSessionHeader) >= max(h.sticky, h.unified)
}

// sticky does well when chance keeps the large sessions apart, so one seed says little.
func TestWorkingSetHitsMostInSimulatedPoolsThatEvict(t *testing.T) {
	const seeds = 30
	wins, gain := 0, 0.0
	for seed := range uint64(seeds) {
		h := playAll(func(c contender) float64 { return c.simulate(t, seed).hit })
		if h.workingSetWins() {
			wins++
		}
		gain += (h.workingSet - max(h.sticky, h.unified)) / seeds
		if h.withoutSessionHeader < h.workingSet {
			t.Errorf("with seed %d, working_set needs the session header: %+v", seed, h)
		}
	}
	t.Logf("working_set wins with %d of %d seeds, and gains %.1f points on average", wins, seeds, 100*gain)
	if wins <= seeds/2 || gain < 0.02 {
		t.Error("that may be chance")
	}
}

func TestRealWorkingSetHitsMostInPoolsThatEvict(t *testing.T) {
	// Here sticky puts large sessions together, so the margin is well beyond what the machine's timing does to working_set.
	const seed = 4
	engines := []engine{smallAsync(t), plain(t).sync}
	got := playAll(func(c contender) float64 {
		flags := "--policy " + string(c.policy)
		for _, e := range engines {
			e.ResetCache(t)
			flags += " --worker " + e.URL
		}
		url := startProxy(t, flags)
		server := &backend.HTTP{Config: client.Config{Endpoints: []string{url}, Server: "vllm", Model: Model}}
		defer server.Close()
		got, simulated := c.playSessions(t, seed, server), c.simulate(t, seed)
		t.Logf("%+v: %+v, and simulated %+v", c, got, simulated)
		// These two have no clock, so the simulation of many seeds must hold for vLLM.
		if c.policy != route.WorkingSet && (got.hit > got.ideal-0.05 || math.Abs(got.hit-simulated.hit) > 0.02) {
			t.Errorf("under %s the pools hardly evict, or not as simulated", c.policy)
		}
		// No flag tells the proxy a size.
		learnt := realtest.Counter(t, url, "turnload_proxy_worker_shadow_blocks") * float64(route.Config{Policy: c.policy}.Resolved().BlockSize)
		if pools := float64(len(engines) * smallPool * 16); math.Abs(learnt/pools-1) > 0.01 {
			t.Errorf("under %s the proxy takes the pools to hold %v tokens, and they hold %v", c.policy, learnt, pools)
		}
		return got.hit
	})
	if !got.workingSetWins() {
		t.Errorf("the hit ratios are %+v", got)
	}
}
