package published

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/drive/virtual"
	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/predict"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

const (
	// stageGap lets every stage drain before the next starts.
	stageGap = 1000 * time.Second
	// overloadS is the mean TTFT from which a stage counts as overloaded.
	overloadS = 5
)

// policySettings returns the flags of a policy as llm-d's reports configure it. Their picker had no limits yet.
func policySettings(setupName, policy string) string {
	scorers := func(prefix, load int, options ...string) string {
		options = append(options, "queueDepthThreshold=1000000", "kvCacheUtilThreshold=1",
			fmt.Sprint("prefix-cache-scorer=", prefix), fmt.Sprint("queue-scorer=", load), fmt.Sprint("kv-cache-utilization-scorer=", load))
		return "policy=llm_d policy-option=" + strings.Join(options, " policy-option=")
	}
	const precise = "prefixMatchInfoProducerName=precise-prefix-cache-producer"
	// It matched 256 blocks of 64 characters, and remembered 31,250. A token is taken to have four characters.
	approximate := []string{"autoTune=false", "blockSizeTokens=64", "maxPrefixTokensToMatch=4096", "lruCapacityPerServer=7812"}
	switch {
	case policy == "random":
		return "policy=random"
	case policy == "round_robin":
		return "policy=round_robin"
	case policy == "load":
		return scorers(0, 1)
	case policy == "default":
		return scorers(2, 1, approximate...)
	case policy == "estimated":
		return scorers(1, 1, approximate...)
	case setupName == "llama70b":
		return scorers(2, 1, precise)
	}
	return scorers(3, 2, precise)
}

// sharedPrefixTrace returns the load of inference-perf: every stage goes through one shuffle of the prompts, from its start.
func sharedPrefixTrace(s row, stages []row, seed uint64) string {
	const block = 200
	random, perGroup := rand.New(rand.NewPCG(seed, 0)), s.count("prompts_per_group")
	order := random.Perm(s.count("groups") * perGroup)
	var trace strings.Builder
	sent := 0
	send := func(stage int, rate, seconds float64) {
		count := int(rate * seconds)
		times := make([]float64, count)
		for i := range times {
			if times[i] = float64(i) / rate; s.text("arrivals") == "poisson" {
				times[i] = seconds * random.Float64()
			}
		}
		slices.Sort(times)
		for i, at := range times {
			prompt, prefix := order[i%len(order)], s.count("prefix_tokens")
			ids := make([]int, (prefix+s.count("question_tokens"))/block)
			for j := range ids {
				if ids[j] = 1000*(1+prompt) + j; j < prefix/block {
					ids[j] = 1000*(1+prompt-prompt%perGroup) + j
				}
			}
			fmt.Fprintf(&trace, `{"chat_id":%d,"parent_chat_id":-1,"timestamp":%.4f,"input_length":%d,"output_length":%d,"hash_ids":%s}`+"\n",
				sent, float64(stage)*stageGap.Seconds()+at-times[0], len(ids)*block, s.count("output_tokens"), testenv.Must(json.Marshal(ids)))
			sent++
		}
	}
	send(0, s.number("warmup_rate"), s.number("warmup_s"))
	for i, stage := range stages {
		send(1+i, stage.number("rate"), stage.number("duration_s"))
	}
	return trace.String()
}

// A stageResult has a stage's output tokens a second, from its first request to its last token.
type stageResult struct{ throughput, ttftMean, ttftP90 float64 }

func playCluster(tb testing.TB, s row, stages []row, constants predict.Constants, slowness float64, seed uint64) []stageResult {
	flags := setup.New(setup.SRR)
	for setting := range strings.FieldsSeq(fmt.Sprint("virtual=true rate=1 seed=", seed, " workers=", s.text("workers"), " ", policySettings(s.text("setup"), stages[0].text("policy")))) {
		key, value, _ := strings.Cut(setting, "=")
		testenv.Must(0, flags.Set(key, value))
	}
	testenv.Must(0, flags.Resolve(func(string) string { return "" }))
	// These runs had vLLM's share of memory of the time.
	w := newWorker(readModel(tb, s.text("model")), s.text("gpu"), engine.VLLM, predict.Deployment{TensorParallel: s.count("tp"), MemoryShare: 0.9})
	config, _, err := w.Derive(constants)
	testenv.Must(0, err)
	config.Cost.Scale = slowness
	flags.Cluster.Simulator.Engine, flags.Cluster.Routing.Seed = config, seed

	trace := testenv.Must(formats.Read(tb.Context(), "stages", strings.NewReader(sharedPrefixTrace(s, stages, seed)), formats.Options{BlockSize: 200}))
	v := clock.NewVirtual(time.Unix(1e9, 0))
	cluster := testenv.Must(virtual.New(v, *flags.Cluster, virtual.Options{}))
	ttfts, ends := make([][]float64, 1+len(stages)), make([]float64, 1+len(stages))
	player := session.Player{Salt: "salt", NoHashIDs: true, OnRecord: func(r metrics.Record) error {
		if r.Status != metrics.StatusOK {
			return fmt.Errorf("a request ended as %s", r.Status)
		}
		stage := int((*r.DispatchUnix - 1e9 + 1) / stageGap.Seconds())
		ttfts[stage], ends[stage] = append(ttfts[stage], *r.TTFTS), *r.FinishUnix-1e9-float64(stage)*stageGap.Seconds()
		return nil
	}}
	clockErr := v.Run(func() { err = player.Run(context.Background(), v, cluster, trace.Recorded()) })
	testenv.Must(0, cmp.Or(clockErr, err, cluster.Close()))

	results := make([]stageResult, len(stages))
	for i := range results {
		all := ttfts[1+i]
		results[i] = stageResult{throughput: float64(len(all)) * s.number("output_tokens") / ends[1+i], ttftP90: stats.Percentile(all, 0.9)}
		for _, ttft := range all {
			results[i].ttftMean += ttft / float64(len(all))
		}
	}
	return results
}

// clusters prints the errors on some of llm-d's set-ups, with every time multiplied by slowness. A stage's figure is the median of nine seeds.
func clusters(tb testing.TB, setups []row, folds map[string]predict.Constants, slowness float64) {
	allStages := readTable(tb, "llmd_stages.csv")
	fmt.Println("| set-up | policy | throughput: stages | median | p90 | bias | TTFT: stages | median | p90 | bias | overloads at | predicted |")
	var allThroughputs misses
	for _, s := range setups {
		for _, policy := range []string{"random", "round_robin", "load", "default", "estimated", "precise"} {
			stages := slices.DeleteFunc(slices.Clone(allStages), func(r row) bool { return r.text("setup") != s.text("setup") || r.text("policy") != policy })
			if len(stages) == 0 {
				continue
			}
			var seeds [9][]stageResult
			eachAtOnce(len(seeds), func(i int) { seeds[i] = playCluster(tb, s, stages, folds[s.text("model")], slowness, uint64(1+i)) })
			var throughputs, ttfts misses
			overloads, predicted := math.Inf(1), math.Inf(1)
			for i, stage := range stages {
				median := func(figure func(stageResult) float64) float64 {
					var figures []float64
					for _, results := range seeds {
						figures = append(figures, figure(results[i]))
					}
					return stats.Percentile(figures, 0.5)
				}
				throughput := median(func(r stageResult) float64 { return r.throughput })
				ttft, measured := median(func(r stageResult) float64 { return r.ttftMean }), stage.number("ttft_mean_s")
				if measured == 0 { // the later run has no means
					ttft, measured = median(func(r stageResult) float64 { return r.ttftP90 }), stage.number("ttft_p90_s")
				}
				throughputs.add(throughput, stage.number("output_tok_s"))
				ttfts.add(ttft, measured)
				if measured > overloadS {
					overloads = min(overloads, stage.number("rate"))
				}
				if ttft > overloadS {
					predicted = min(predicted, stage.number("rate"))
				}
				tb.Logf("%s, %s, %s a second: %.0f tokens/s for %s, TTFT %.2f s for %.2f", s.text("setup"), policy, stage.text("rate"), throughput, stage.text("output_tok_s"), ttft, measured)
			}
			allThroughputs = append(allThroughputs, throughputs...)
			fmt.Printf("| %s | %s | %v | %v | %v | %v |\n", s.text("setup"), policy, throughputs, ttfts, overloads, predicted)
		}
	}
	fmt.Printf("| all | | %v |\n", allThroughputs)
}
