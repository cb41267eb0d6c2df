package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/units"
)

// The defaults model an 8B model on one H100; docs/simulator.md derives them.
const (
	longestContext = 1 << 24
	mostBlocks     = 1 << 30
	mostWorkers    = 256
	mostEngines    = 1024
)

// simFlags describe a simulated cluster and its engines.
type simFlags struct {
	set         *pflag.FlagSet
	cluster     cluster.Config
	simulator   worker.Config
	profilePath string
	// capContext lowers a context limit that the pool cannot hold, where otherwise that is an error.
	capContext       bool
	offloadingGiB    float64
	routing          routingFlags
	fault, onFailure string
}

func (f *simFlags) register(set *pflag.FlagSet) {
	f.set = set
	c := &f.cluster
	set.IntVar(&c.Workers, "workers", 1, "number of simulated workers")
	set.IntVar(&c.PrefillWorkers, "prefill-workers", 0, "number of prefill workers in a split cluster")
	set.IntVar(&c.DecodeWorkers, "decode-workers", 0, "number of decode workers in a split cluster")
	f.routing.register(set)
	set.StringVar(&f.profilePath, "engine-profile", "", "take each worker's settings from this `file`; other flags override it")
	f.registerEngine(set)
}

// registerEngine adds the flags that describe one worker, which a profile can set too.
func (f *simFlags) registerEngine(set *pflag.FlagSet) {
	s, e, cost := &f.simulator, &f.simulator.Engine, &f.simulator.Engine.Cost
	set.IntVar(&s.Ranks, "data-parallel-size", 1, "ranks behind each worker's URL, each an engine with its own cache")
	set.StringVar(&s.Model, "served-model-name", "turnload-sim", "model id in answers")
	set.IntVar(&s.MaxModelLen, "max-model-len", 0, "context limit in tokens (default: what the pool holds)")
	set.IntVar(&e.MaxBatchedTokens, "max-num-batched-tokens", 8192, "token budget of a step")
	set.IntVar(&e.MaxSeqs, "max-num-seqs", 256, "most requests that run at once")
	set.IntVar(&e.Blocks, "num-gpu-blocks-override", 0, "blocks in each KV pool (default: room for 425,984 tokens)")
	set.IntVar(&e.HashUnit, "block-size", 16, "tokens in a KV block")
	set.BoolVar(&e.PrefixCaching, "enable-prefix-caching", true, "keep finished requests' blocks in the pool")
	set.BoolVar(&e.Async, "async-scheduling", false, "plan each step while the one before it runs, so that a new request waits a step longer")
	set.Float64Var(&f.offloadingGiB, "kv-offloading-size", 0, "`GiB` of host memory in which each engine keeps prompts' KV (default: none)")

	set.Float64Var(&cost.Scale, "time-scale", 1, "multiply every simulated time; 0.1 runs ten times as fast")
	set.DurationVar(&cost.Step, "step-time", 6*time.Millisecond, "cost of every step")
	set.DurationVar(&cost.Token, "token-time", 27*time.Microsecond, "cost of each token in a step")
	set.DurationVar(&cost.Context, "context-time", 49*time.Microsecond, "cost of each 1,000 tokens of context in a step")
	set.DurationVar(&cost.Attention, "attention-time", 880*time.Nanosecond, "cost of each token for each 1,000 tokens before it")
	set.DurationVar(&cost.MixedContext, "mixed-context-time", 0, "further cost of each 1,000 tokens of decodes' context, in a step that also prefills")
	set.DurationVar(&cost.Request, "request-time", 0, "delay of every request before the queue")
	set.DurationVar(&cost.Prompt, "prompt-time", 0, "further delay for each 1,000 prompt tokens, cached or not")
	set.IntVar(&cost.KVBytesPerToken, "kv-bytes-per-token", 128<<10, "size of a token's KV, for transfers and host memory")
	set.DurationVar(&cost.TransferLatency, "transfer-latency", time.Millisecond, "cost of every KV transfer")
	set.Float64Var(&cost.TransferGBps, "transfer-rate", 40, "speed of KV transfers, in GB/s")
	set.Float64Var(&cost.HostGBps, "kv-offloading-rate", 50, "speed of loads from host memory, in GB/s")

	set.IntVar(&s.Replies.StopAfter, "stop-after", 0, "end a reply after `N` tokens unless ignore_eos or min_tokens forces it on (default: never)")
	set.IntVar(&s.Replies.ToolCallTokens, "tool-call-tokens", 0, "end each reply to a request with tools in a call of `N` tokens")
	set.Float64Var(&s.Replies.ReasoningShare, "reasoning-share", 0, "share of a reply to messages that is reasoning, from 0 to 1")
	set.BoolVar(&s.Replies.KeepReasoning, "keep-reasoning", false, "let the chat template keep reasoning before the last user message")

	set.BoolVar(&e.Hybrid, "hybrid", false, "give the model a recurrent (Mamba) cache group as well")
	set.IntVar(&e.ContextParallel, "decode-context-parallel-size", 1, "make attention blocks this many times --block-size")
	set.BoolVar(&e.Speculative, "speculative", false, "take --block-size tokens off each hit, as speculative decoding does")
	set.IntVar(&s.StoreBlocks, "kv-store-blocks", 0, "blocks in an external KV store that the workers share (default: no store)")
	set.StringVar(&f.onFailure, "kv-load-failure-policy", "fail", "when the store lacks an object: fail or recompute")
	set.StringVar(&f.fault, "fault", "", "switch on a known vLLM defect and the set-up that shows it: joint-hit or unaligned-hit")
}

// engineFlags returns the flags of registerEngine, for their names.
func engineFlags() *pflag.FlagSet {
	set := pflag.NewFlagSet("engine", pflag.ContinueOnError)
	new(simFlags).registerEngine(set)
	return set
}

// config validates the flags and returns the cluster that they describe.
func (f *simFlags) config() (cluster.Config, error) {
	if f.profilePath != "" {
		return f.profiledConfig()
	}
	c := f.cluster
	c.Simulator = new(f.simulator)
	var routingErr error
	c.Routing, routingErr = f.routing.config()
	if err := errors.Join(f.checkRanges(), notEmpty(f.set, "engine-profile"), routingErr, f.readChoices(&c.Simulator.Engine)); err != nil {
		return c, usage(err)
	}
	f.setUpFault(&c)
	return c, usage(errors.Join(f.shapeCluster(&c), f.sizePool(c.Simulator)))
}

func (f *simFlags) checkRanges() error {
	c, s, e, cost := f.cluster, f.simulator, f.simulator.Engine, f.simulator.Engine.Cost
	return errors.Join(
		inRange(f.set, "workers", c.Workers, 1, mostWorkers),
		inRange(f.set, "prefill-workers", c.PrefillWorkers, 1, mostWorkers),
		inRange(f.set, "decode-workers", c.DecodeWorkers, 1, mostWorkers),
		inRange(f.set, "data-parallel-size", s.Ranks, 1, mostWorkers),
		inRange(f.set, "max-model-len", s.MaxModelLen, 2, longestContext),
		inRange(f.set, "max-num-batched-tokens", e.MaxBatchedTokens, 1, longestContext),
		inRange(f.set, "max-num-seqs", e.MaxSeqs, 1, 1<<20),
		inRange(f.set, "num-gpu-blocks-override", e.Blocks, 2, mostBlocks),
		inRange(f.set, "block-size", e.HashUnit, 1, 1<<14),
		inRange(f.set, "decode-context-parallel-size", e.ContextParallel, 1, 64),
		inRange(f.set, "stop-after", s.Replies.StopAfter, 0, longestContext),
		inRange(f.set, "tool-call-tokens", s.Replies.ToolCallTokens, 0, longestContext),
		inRange(f.set, "reasoning-share", s.Replies.ReasoningShare, 0, 1),
		inRange(f.set, "kv-store-blocks", s.StoreBlocks, 0, mostBlocks),
		inRange(f.set, "kv-bytes-per-token", cost.KVBytesPerToken, 1, 1<<30),
		inRange(f.set, "time-scale", cost.Scale, 0.0001, 1000),
		inRange(f.set, "transfer-rate", cost.TransferGBps, 0.001, 100_000),
		inRange(f.set, "step-time", cost.Step, 0, time.Minute),
		inRange(f.set, "token-time", cost.Token, 0, time.Minute),
		inRange(f.set, "context-time", cost.Context, 0, time.Minute),
		inRange(f.set, "attention-time", cost.Attention, 0, time.Minute),
		inRange(f.set, "mixed-context-time", cost.MixedContext, 0, time.Minute),
		inRange(f.set, "request-time", cost.Request, 0, time.Minute),
		inRange(f.set, "prompt-time", cost.Prompt, 0, time.Minute),
		inRange(f.set, "kv-offloading-size", f.offloadingGiB, 0, 1<<20),
		inRange(f.set, "kv-offloading-rate", cost.HostGBps, 0.001, 100_000),
		inRange(f.set, "transfer-latency", cost.TransferLatency, 0, time.Minute),
	)
}

func (f *simFlags) readChoices(e *engine.Config) error {
	var onFailure string
	err := errors.Join(
		simChoice("fault", f.fault, &e.Fault, engine.JointHit, engine.UnalignedHit),
		simChoice("kv-load-failure-policy", f.onFailure, &onFailure, "fail", "recompute"),
	)
	e.RecomputeFailedLoads = onFailure == "recompute"
	return err
}

func simChoice[T ~string](name, given string, choice *T, a, b T) error {
	*choice = T(strings.ToLower(given))
	if given != "" && *choice != a && *choice != b {
		return fmt.Errorf("--%s must be %s or %s, not %q", name, a, b, given)
	}
	return nil
}

// setUpFault changes the defaults to a set-up in which the fault shows.
func (f *simFlags) setUpFault(c *cluster.Config) {
	e := &c.Simulator.Engine
	switch e.Fault {
	case engine.JointHit:
		simDefault(f, "hybrid", &e.Hybrid, true)
		simDefault(f, "prefill-workers", &c.PrefillWorkers, 1)
		simDefault(f, "decode-workers", &c.DecodeWorkers, 1)
	case engine.UnalignedHit:
		simDefault(f, "hybrid", &e.Hybrid, true)
		simDefault(f, "decode-context-parallel-size", &e.ContextParallel, 2)
		simDefault(f, "speculative", &e.Speculative, true)
		simDefault(f, "kv-store-blocks", &c.Simulator.StoreBlocks, 100_000)
		simDefault(f, "enable-prefix-caching", &e.PrefixCaching, false) // so that every hit comes from the store
	}
}

func simDefault[T int | bool](f *simFlags, name string, setting *T, value T) {
	if !f.set.Changed(name) {
		*setting = value
	}
}

func (f *simFlags) shapeCluster(c *cluster.Config) error {
	switch {
	case (c.PrefillWorkers > 0) != (c.DecodeWorkers > 0):
		return errors.New("a split cluster needs both --prefill-workers and --decode-workers")
	case !c.Disaggregated() && (f.set.Changed("connector") || f.set.Changed("prefill-routing")):
		return errors.New("--connector and --prefill-routing need a split cluster: give --prefill-workers and --decode-workers")
	case c.Disaggregated() && (f.set.Changed("workers") || c.Routing.Policy != ""):
		return errors.New("--workers and --policy are not for a split cluster, which takes --prefill-workers, --decode-workers and --prefill-routing")
	case c.Disaggregated():
		c.Workers = 0
	}
	if engines := c.WorkerCount() * c.Simulator.Ranks; engines > mostEngines {
		return fmt.Errorf("the workers and their ranks make %s engines, and the simulator holds %s", units.Count(engines), units.Count(mostEngines))
	}
	return nil
}

// sizePool refuses, as vLLM does, a context limit that the pool cannot hold.
func (f *simFlags) sizePool(c *worker.Config) error {
	e := &c.Engine
	simDefault(f, "num-gpu-blocks-override", &e.Blocks, max(2, engine.DefaultPoolTokens/e.HashUnit))
	e.HostBytes = int64(f.offloadingGiB * (1 << 30))
	if e.HostBytes > 0 && e.HostBlocks() == 0 {
		return fmt.Errorf("--kv-offloading-size %v GiB holds no block of %d tokens at --kv-bytes-per-token %d", f.offloadingGiB, e.BlockTokens(), e.Cost.KVBytesPerToken)
	}
	pool := e.PoolTokens()
	simDefault(f, "max-model-len", &c.MaxModelLen, min(pool, longestContext))
	if f.capContext {
		c.MaxModelLen = min(c.MaxModelLen, pool)
	}
	if c.MaxModelLen > pool {
		return fmt.Errorf("--max-model-len %d does not fit a KV pool of %d tokens; lower it, or raise --num-gpu-blocks-override to %d",
			c.MaxModelLen, pool, e.BlocksFor(c.MaxModelLen))
	}
	return nil
}
