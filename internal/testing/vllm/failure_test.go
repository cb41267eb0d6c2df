package vllm

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// A damage is what a kill did to a run.
type damage struct {
	failed, failedForGood int
	// The hit ratios are of the turns sent before the kill, of each session's first one sent after it, and of the later
	// ones. Told apart by turns and not by time, they hardly depend on how busy the machine is.
	hitsBefore, hitsNext, hitsLater float64
	// nextTTFT is the mean of those first turns, in seconds.
	nextTTFT float64
}

func damageOf(run realtest.Run, killedUnix float64) (d damage) {
	var before, next, later []metrics.Record
	goneOn := make(map[string]bool)
	for _, r := range run.Records {
		switch {
		case r.Status == metrics.StatusError:
			if d.failed++; !r.Retried {
				d.failedForGood++
			}
		case r.Status != metrics.StatusOK:
		case *r.DispatchUnix < killedUnix:
			before = append(before, r)
		case goneOn[r.SessionID]:
			later = append(later, r)
		default:
			next, goneOn[r.SessionID] = append(next, r), true
		}
	}
	hits := func(records []metrics.Record) float64 {
		sum := recorded(records...)
		return float64(sum.cached) / float64(sum.prompt)
	}
	d.hitsBefore, d.hitsNext, d.hitsLater = hits(before), hits(next), hits(later)
	for _, r := range next {
		d.nextTTFT += *r.TTFTS / float64(len(next))
	}
	return d
}

// killBusiest kills the server with most requests at a time in a run's steady window, and returns when that was.
func killBusiest(t *testing.T, load *realtest.Server, dir string, at time.Duration, servers []*Server) (unix float64) {
	var steady float64
	load.AwaitThat(t, "the run to start", func() bool {
		if run, err := folder.Open(dir); err == nil && run.WarmupEndUnix != nil {
			steady = *run.WarmupEndUnix
		}
		return steady > 0
	})
	time.Sleep(folder.Duration(steady-units.Unix(time.Now())) + at)
	requests := func(s *Server) int {
		return s.counter(t, "num_requests_running") + s.counter(t, "num_requests_waiting")
	}
	victim := slices.MaxFunc(servers, func(a, b *Server) int { return requests(a) - requests(b) })
	unix = units.Unix(time.Now())
	victim.Kill()
	return unix
}

func TestRealKillCostsWhatTheVirtualRunSays(t *testing.T) {
	const killAt, sessions = 7 * time.Second, 16
	options := Options{Env: []string{"SLEEP_STEP_MS=25", "SLEEP_TOKEN_US=40"}}
	servers := []*Server{Launch(t, options), Launch(t, options)}
	trace := filepath.Join(t.TempDir(), "agents.jsonl")
	// The prompts are about as long as those of so short a fit.
	realtest.Turnload(t, "trace synth --sessions 100 --turns 60 --system-prompt 512 --first-message 2000 --new-tokens 40 --max-context 6000 --output-tokens 40 --think 100ms -o "+trace)
	Await(t, servers...)
	profile, _ := fitWorker(t, "--duration 8s --endpoint "+servers[0].URL)
	realtest.Load(t, replayShape(t, 4, 2, 1000, 4)+"--endpoint "+servers[1].URL) // a server's first requests are slow

	load := fmt.Sprintf("replay %s --concurrency %d --warmup 0s --duration 15s --drain 0s --retries 2 ", trace, sessions)
	dir := filepath.Join(t.TempDir(), "run")
	process := realtest.Launch(t, realtest.Shell("exec turnload "+load+"--worker "+servers[0].URL+" --worker "+servers[1].URL+" --out "+dir))
	killed := killBusiest(t, process, dir, killAt, servers)
	process.Wait()
	got := damageOf(realtest.ReadRun(t, dir, process.Output()), killed)

	virtual := realtest.Load(t, fmt.Sprintf("%s --virtual --workers 2 --engine-profile %s --event %v:lose", load, profile, killAt))
	want := damageOf(virtual, *testenv.Must(folder.Open(virtual.Dir)).WarmupEndUnix+killAt.Seconds())
	t.Logf("vLLM: %+v\nvirtual: %+v", got, want)

	if got.failed < sessions/3 || got.failedForGood+want.failedForGood > 0 || got.hitsNext > got.hitsLater-0.25 {
		t.Error("the kill must fail requests and lose caches, and every retry must succeed")
	}
	near := func(a, b, within float64) bool { return math.Abs(a-b) <= within }
	if !near(float64(got.failed), float64(want.failed), 2) ||
		!near(got.hitsBefore, want.hitsBefore, 0.05) || !near(got.hitsNext, want.hitsNext, 0.15) || !near(got.hitsLater, want.hitsLater, 0.05) {
		t.Error("the virtual run has other failures or hits")
	}
}
