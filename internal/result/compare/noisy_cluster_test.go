package compare

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/drive/virtual"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// A noisyCluster is the simulator in virtual time, with what keeps two runs of one
// seed on real machines apart. Its speed differs from run to run, and each request
// is held up on its way in, which reorders queues and changes the router's choices.
type noisyCluster struct {
	trace   *workload.Trace
	rate    float64
	length  time.Duration
	workers int
	policy  string
	slo     metrics.SLO
	// drift is the relative standard deviation of its speed.
	drift float64
	// These multiply the size of the KV pool and the cost of prefill, unless they are 0.
	pool, prefill float64
}

// config describes the simulator's default worker.
func (c noisyCluster) config(speed float64) cluster.Config {
	prefill, blocks := cmp.Or(c.prefill, 1), int(26_624*cmp.Or(c.pool, 1))
	routing := route.DefaultConfig()
	routing.Policy = route.PolicyName(c.policy)
	return cluster.Config{
		Workers: c.workers, Routing: routing,
		Simulator: &worker.Config{Model: "m", MaxModelLen: 16 * blocks, Ranks: 1, Engine: engine.Config{
			MaxBatchedTokens: 8192, MaxSeqs: 256, CacheConfig: engine.CacheConfig{Blocks: blocks, HashUnit: 16, ContextParallel: 1, PrefixCaching: true},
			Cost: engine.Cost{
				Step: 6 * time.Millisecond, Token: time.Duration(27_000 * prefill), Context: 49 * time.Microsecond, Attention: time.Duration(880 * prefill),
				KVBytesPerToken: 131_072, TransferGBps: 40, HostGBps: 50, Scale: speed,
			},
		}},
	}
}

// run makes a warm-started run. The seed fixes the arrivals, and noise all else.
func (c noisyCluster) run(t testing.TB, seed int64, noise *rand.Rand) *Run {
	margin := min(c.length/5, time.Minute)
	v := clock.NewVirtual(time.Unix(testrun.Start, 0))
	simulator, err := virtual.New(v, c.config(math.Exp(c.drift*noise.NormFloat64())), virtual.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var records []metrics.Record
	var start time.Time
	player := session.Player{
		Windows: metrics.Windows{Warmup: margin, Steady: c.length, Drain: margin}, Salt: "salt", NoHashIDs: true,
		OnStart:  func(at time.Time) error { start = at; return nil },
		OnRecord: func(r metrics.Record) error { records = append(records, r); return nil },
	}
	arrivals := c.trace.Poisson(-c.trace.LongestLife(), c.rate, seed)
	clockErr := v.Run(func() { err = player.Run(t.Context(), v, delayed{simulator, v, noise}, arrivals) })
	if err := cmp.Or(clockErr, err, simulator.Close()); err != nil {
		t.Fatal(err)
	}
	dir := testrun.New(t, c.length.Seconds(), records, testrun.SLO(c.slo), func(m *folder.Manifest) {
		m.Seed, m.WarmupS, m.DrainS = seed, margin.Seconds(), margin.Seconds()
		m.Start(start)
		m.Ending.Unix = *m.DrainEndUnix
	}).Dir
	defer os.RemoveAll(dir)
	side, err := load(Cell{Dirs: []string{dir}})
	if err != nil {
		t.Fatal(err)
	}
	return side.Runs[0]
}

// delayed holds each request for 5 ms on average, and one in a hundred for 200 ms.
type delayed struct {
	backend.Backend
	clock clock.Clock
	noise *rand.Rand
}

func (d delayed) Do(ctx context.Context, req *backend.Request) *client.Result {
	dispatch, mean := d.clock.Now(), 5*time.Millisecond
	if d.noise.IntN(100) == 0 {
		mean = 200 * time.Millisecond
	}
	req.OnDispatch(dispatch)
	d.clock.SleepUntil(ctx, dispatch.Add(time.Duration(d.noise.ExpFloat64()*float64(mean))))
	later := *req
	later.OnDispatch = func(time.Time) {}
	result := d.Backend.Do(ctx, &later)
	result.Dispatch = dispatch
	return result
}
