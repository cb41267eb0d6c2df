package vllm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sort"
	"testing"
	"time"

	model "github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// A cacheTrial is a pool and a workload, for the simulator and for python/drive_scheduler.py.
type cacheTrial struct {
	Blocks       int            `json:"blocks"`
	BlockSize    int            `json:"block_size"`
	StateGroups  int            `json:"state_groups"`
	Window       int            `json:"window"`
	WindowGroups int            `json:"window_groups"`
	Budget       int            `json:"budget"`
	Async        bool           `json:"is_async"`
	Drafts       int            `json:"drafts"`
	Accepted     float64        `json:"-"`
	Requests     []cacheRequest `json:"requests"`
}

// A tokenRun repeats a token up to a position.
type tokenRun struct {
	Token int `json:"token"`
	End   int `json:"end"`
}

type cacheRequest struct {
	Tick   int        `json:"tick"` // every step takes one
	Prompt []tokenRun `json:"prompt"`
	Reply  tokenRun   `json:"reply"`
	// Yields has the tokens that the worker returns for each step with drafts.
	Yields []int `json:"yields"`
}

type cacheOutcome struct {
	Hits   []int
	Yields [][]int // of the simulator, by request
	Steps  []cacheStep
}

type cacheStep struct {
	Tokens, Preempted int
	Used              int // blocks of the pool
	Held              int // the sum of its requests' blocks
	Prefill           int // those of the Tokens that a step log calls so
}

// simulate plays a trial through the simulator's engine.
func (trial cacheTrial) simulate() (outcome cacheOutcome) {
	const tick = time.Millisecond
	config := model.DefaultConfig()
	config.Blocks, config.HashUnit, config.MaxBatchedTokens, config.Async = trial.Blocks, trial.BlockSize, trial.Budget, trial.Async
	config.Hybrid, config.StateBlocks = trial.StateGroups > 0, trial.StateGroups
	config.Window, config.WindowShare = trial.Window, float64(trial.WindowGroups)
	config.Drafts, config.Accepted, config.Speculative = trial.Drafts, trial.Accepted, trial.Drafts > 0
	config.Cost = model.Cost{Step: tick, Scale: 1}
	e := model.New(config, nil)
	var requests []*model.Request
	for _, sent := range trial.Requests {
		var prompt model.Content
		for _, run := range sent.Prompt {
			prompt = prompt.Append(uint64(run.Token), run.End)
		}
		r := model.NewSpanRequest("", prompt, uint64(sent.Reply.Token), sent.Reply.End-prompt.Len())
		r.Arrival = time.Duration(sent.Tick) * tick
		e.Add(r)
		requests = append(requests, r)
	}
	yields := make(map[*model.Request][]int)
	for now := time.Duration(0); now != model.Never; {
		step := e.Schedule(now)
		if len(step.Work) == 0 {
			now = e.Next(now)
			continue
		}
		seen := cacheStep{Preempted: len(step.Preempted), Used: trial.Blocks - e.Status().FreeBlocks}
		before := make(map[*model.Request]int)
		for _, w := range step.Work {
			seen.Tokens, seen.Held = seen.Tokens+w.Tokens, seen.Held+w.Request.Blocks
			if w.Prefill {
				seen.Prefill += w.Tokens
			} else if w.Tokens > 1 && !w.Request.Finished() {
				before[w.Request] = w.Request.Generated
			}
		}
		outcome.Steps, now = append(outcome.Steps, seen), step.End()
		e.Complete()
		for r, generated := range before {
			yields[r] = append(yields[r], r.Generated-generated)
		}
	}
	for _, r := range requests {
		outcome.Hits, outcome.Yields = append(outcome.Hits, r.Cached), append(outcome.Yields, yields[r])
	}
	return outcome
}

// playInVLLM plays trials through vLLM's scheduler, and counts the blocks of requests as the plugin does.
func playInVLLM(t *testing.T, trials []cacheTrial) (outcomes []cacheOutcome) {
	cmd := python(t, pythonFile("drive_scheduler.py"), realtest.Model(t))
	cmd.Env = append(cmd.Env, "EXTRA_PACKAGES="+filepath.Join(testenv.Root(), "plugin"), "VLLM_LOGGING_STREAM=ext://sys.stderr")
	var log bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(testenv.Must(json.Marshal(trials))), &log
	output, err := cmd.Output()
	if err != nil || json.Unmarshal(output, &outcomes) != nil {
		t.Fatalf("%v: %.200s\n%s", err, output, &log)
	}
	return outcomes
}

// A conversation is a context that grows, turn by turn. No two runs of a trial have the same token.
type conversation struct {
	trial   *cacheTrial
	context []tokenRun
}

func (s *conversation) grow(token, length int) tokenRun {
	run := tokenRun{Token: token, End: length}
	if len(s.context) > 0 {
		run.End += s.context[len(s.context)-1].End
	}
	s.context = append(slices.Clip(s.context), run)
	return run
}

func (s *conversation) turn(tick, input, output int) {
	token := 1000 + 2*len(s.trial.Requests)
	s.grow(token, input)
	prompt := s.context
	s.trial.Requests = append(s.trial.Requests, cacheRequest{Tick: tick, Prompt: prompt, Reply: s.grow(token+1, output)})
}

// withAgents adds sessions that overlap, and start with one of two system prompts. Now and then one goes back to an earlier turn.
func (trial cacheTrial) withAgents(seed uint64) cacheTrial {
	random := rand.New(rand.NewPCG(seed, 0))
	for range 10 {
		s, system := conversation{trial: &trial}, random.IntN(2)
		s.grow(system+1, 3000+system*2500)
		for tick := random.IntN(500); tick < 1400; {
			if random.IntN(8) == 0 {
				s.context = s.context[:1+random.IntN(len(s.context))]
			}
			output := 1 + random.IntN(1+random.IntN(400))
			s.turn(tick, 1+random.IntN(1+random.IntN(8000)), output)
			tick += output + 10 + random.IntN(200)
		}
	}
	slices.SortStableFunc(trial.Requests, func(a, b cacheRequest) int { return cmp.Compare(a.Tick, b.Tick) })
	return trial
}

// longSessions take turns, from 100,000 tokens on.
const longSessions = 4

func (trial cacheTrial) withLongSessions() cacheTrial {
	sessions := slices.Repeat([]conversation{{trial: &trial}}, longSessions)
	for _, input := range []int{100_000, 2000, 700} {
		for i := range sessions {
			sessions[i].turn(50*len(trial.Requests), input, 20)
		}
	}
	return trial
}

// staysWarm reports whether every later turn of the long sessions has hit.
func (o cacheOutcome) staysWarm() bool { return slices.Min(o.Hits[longSessions:]) > 99_000 }

// total returns the sum of the steps.
func (o cacheOutcome) total() (sum cacheStep) {
	for _, s := range o.Steps {
		sum = cacheStep{sum.Tokens + s.Tokens, sum.Preempted + s.Preempted, sum.Used + s.Used, sum.Held + s.Held, sum.Prefill + s.Prefill}
	}
	return sum
}

// cacheLayouts have the groups of Qwen3.5, gpt-oss and Gemma 3, and those of the first two at once.
var cacheLayouts = []struct {
	name string
	cacheTrial
}{
	{"states", cacheTrial{BlockSize: 528, StateGroups: 3, Budget: 8192}},
	{"short window", cacheTrial{BlockSize: 16, Window: 128, WindowGroups: 1, Budget: 8192}},
	{"long window", cacheTrial{BlockSize: 16, Window: 1024, WindowGroups: 5, Budget: 2048}},
	{"both", cacheTrial{BlockSize: 64, StateGroups: 2, Window: 128, WindowGroups: 1, Budget: 2048}},
}

// A cacheCheck judges what vLLM did in a trial.
type cacheCheck struct {
	name  string
	trial cacheTrial
	judge func(t *testing.T, ours, theirs cacheOutcome)
}

func TestRealCacheManagerKeepsWhatTheSimulatorKeeps(t *testing.T) {
	testenv.Real(t)
	checks := append(checkpointChecks(), speculationChecks()...)
	for _, layout := range cacheLayouts {
		checks = append(checks, warmSessionChecks(layout.name, layout.cacheTrial)...)
		for seed, poolTokens := range []int{600_000, 120_000, 80_000} {
			trial := layout.withAgents(uint64(seed))
			trial.Blocks, trial.Async = poolTokens/trial.BlockSize, seed == 1
			name := fmt.Sprintf("%s/agents in %d tokens, async %t", layout.name, poolTokens, trial.Async)
			checks = append(checks, cacheCheck{name, trial, judgeAgents(seed > 0)})
		}
	}
	var trials []cacheTrial
	for _, check := range checks {
		trials = append(trials, check.trial)
	}
	for i, theirs := range playInVLLM(t, trials) {
		t.Run(checks[i].name, func(t *testing.T) { checks[i].judge(t, trials[i].simulate(), theirs) })
	}
}

// checkpointChecks show where a hybrid model has its states.
func checkpointChecks() []cacheCheck {
	wantHits := func(want ...int) func(*testing.T, cacheOutcome, cacheOutcome) {
		return func(t *testing.T, ours, theirs cacheOutcome) {
			if !slices.Equal(ours.Hits, want) || !slices.Equal(theirs.Hits, want) || ours.Steps[0] != theirs.Steps[0] {
				t.Errorf("hits are %v after a first step of %+v, and in vLLM %v after %+v; want %v", ours.Hits, ours.Steps[0], theirs.Hits, theirs.Steps[0], want)
			}
		}
	}
	shared := cacheTrial{Blocks: 2000, BlockSize: 16, StateGroups: 1, Budget: 8192}
	continued := shared
	for i := range 4 {
		s := conversation{trial: &shared}
		s.grow(1, 4000)
		s.turn(10*i, 200, 1)
	}
	s := conversation{trial: &continued}
	s.turn(0, 1000, 500)
	s.turn(600, 100, 1)
	return []cacheCheck{{"shared prefix", shared, wantHits(0, 0, 4000, 4000)}, {"next turn", continued, wantHits(0, 992)}}
}

// warmSessionChecks have vLLM keep the long sessions warm in a pool just larger than the simulator needs, and not in one just smaller.
func warmSessionChecks(name string, layout cacheTrial) (checks []cacheCheck) {
	trial := layout.withLongSessions()
	least := 200_000 / trial.BlockSize
	least += sort.Search(2*least, func(more int) bool {
		trial.Blocks = least + more
		return trial.simulate().staysWarm()
	})
	for _, share := range []float64{0.998, 1.002} {
		trial.Blocks = int(math.Round(share * float64(least)))
		checks = append(checks, cacheCheck{fmt.Sprintf("%s/long sessions in %d blocks", name, trial.Blocks), trial, func(t *testing.T, ours, theirs cacheOutcome) {
			if theirs.staysWarm() != (share > 1) || (share > 1 && !slices.Equal(ours.Hits, theirs.Hits)) {
				t.Errorf("the simulator needs %d blocks; its hits are %v, and vLLM's %v", least, ours.Hits, theirs.Hits)
			}
		}})
	}
	return checks
}

// judgeAgents wants the same hits where nothing is evicted. Where a pool is tight, one block can decide a hit of thousands of tokens.
func judgeAgents(tight bool) func(*testing.T, cacheOutcome, cacheOutcome) {
	return func(t *testing.T, ours, theirs cacheOutcome) {
		same := 0
		for i, hit := range ours.Hits {
			if hit == theirs.Hits[i] {
				same++
			}
		}
		our, their := ours.total(), theirs.total()
		over := func(a, b int) float64 { return 100 * (float64(a)/float64(b) - 1) }
		tokens, used, held := over(our.Tokens, their.Tokens), over(our.Used, their.Used), over(our.Held, their.Held)
		t.Logf("%d of %d hits are the same; over vLLM's, tokens computed %+.1f%%, blocks in use %+.1f%% and held %+.1f%%; %d preemptions for its %d",
			same, len(ours.Hits), tokens, used, held, our.Preempted, their.Preempted)
		if !tight && (same < len(ours.Hits) || tokens != 0) {
			t.Errorf("hits are %v, and in vLLM %v", ours.Hits, theirs.Hits)
		}
		if 100*same < 95*len(ours.Hits) || math.Abs(tokens) > 3 || math.Abs(used) > 2 || math.Abs(held) > 1 {
			t.Error("want 95% of the hits, the tokens within 3%, the blocks in use within 2%, and those held within 1%")
		}
	}
}
