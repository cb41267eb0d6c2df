package published

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/predict"
	"github.com/turnload/turnload/internal/model/shape"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/stats"
)

const (
	// rounds is how many requests each slot of a benchmark sends, one after another.
	rounds = 10
	// mostConcurrency bounds the points that count, and mostForTTFT those whose TTFT does.
	// Above that, a mean TTFT is mostly the queue of the benchmark's first moment.
	mostConcurrency, mostForTTFT = 128, 8
)

// A point is one benchmark of one worker.
type point struct {
	model                      string
	worker                     predict.Worker
	input, output, concurrency int
	// shortest is the share of those lengths from which a request's are drawn.
	shortest float64
	measured latencies
}

// latencies are in seconds, and 0 if unknown.
type latencies struct{ ttft, tpot float64 }

// readPoints returns the benchmarks at fixed lengths. The table lacks their flags. InferenceX's scripts
// show no prefix caching, a token budget of 8,192 on vLLM, and 8-bit KV for Llama and on Blackwell.
func readPoints(tb testing.TB) (points []point) {
	models := make(map[string]*shape.Model)
	for _, r := range readTable(tb, "fixed_shape.csv") {
		name, precision := r.text("model"), r.text("precision")
		if models[name] == nil {
			models[name] = readModel(tb, name)
		}
		p := point{
			model: name, input: r.count("isl"), output: r.count("osl"), concurrency: r.count("concurrency"), shortest: 1,
			measured: latencies{r.number("ttft_ms") / 1000, r.number("tpot_ms") / 1000},
			worker: newWorker(models[name], r.text("gpu"), engine.Kind(r.text("engine")),
				predict.Deployment{TensorParallel: r.count("tp"), ExpertParallel: r.count("ep") > 1, Quantization: precision}),
		}
		if w := &p.worker; r.text("origin") != "nvidia" {
			p.shortest = 0.8
			if name == "Llama-3.1-70B" || w.GPU.Family == predict.Blackwell && precision != "bf16" {
				w.KVCacheDType = "fp8"
			}
			if w.Engine.Kind == engine.VLLM {
				w.Engine.MaxBatchedTokens = 8192
			}
		}
		p.worker.Engine.PrefixCaching = false
		points = append(points, p)
	}
	return points
}

func (p *point) mean(length int) int { return int(float64(length) * (1 + p.shortest) / 2) }

// fits reports whether an engine holds all of the benchmark's requests at once.
func (p *point) fits(config *engine.Config) bool {
	return p.concurrency <= min(mostConcurrency, config.MaxSeqs) && p.concurrency*p.mean(p.input+p.output) <= config.PoolTokens()
}

// play runs the benchmark on the simulator's engine, and returns each request's latencies.
func (p *point) play(config engine.Config) (ttfts, tpots []float64) {
	w, random := worker.New(engine.New(config, nil)), rand.New(rand.NewPCG(1, uint64(p.concurrency)))
	w.Stretch = true
	draw := func(length int) int { return int(float64(length) * (1 - (1-p.shortest)*random.Float64())) }
	sent, free, now := 0, p.concurrency, time.Duration(0)
	for {
		for ; free > 0 && sent < rounds*p.concurrency; free, sent = free-1, sent+1 {
			name := uint64(sent)
			job := &worker.Job{Request: engine.NewSpanRequest(strconv.Itoa(sent), engine.Content{}.Append(name, draw(p.input)), name, draw(p.output))}
			var first time.Duration
			job.OnTokens = func(times []time.Duration) {
				if first == 0 {
					first = times[0]
				}
				if job.Finished() {
					free++
					ttfts = append(ttfts, (first - job.Arrival).Seconds())
					tpots = append(tpots, (times[len(times)-1]-first).Seconds()/float64(job.MaxTokens-1))
				}
			}
			w.Add(job, now)
		}
		if w.Due() == engine.Never {
			if len(ttfts) != rounds*p.concurrency {
				panic("the benchmark has not played all its requests")
			}
			return ttfts, tpots
		}
		w.Schedule()
		now = w.Due()
		w.Complete()
	}
}

func (p *point) means(config engine.Config) (means latencies) {
	ttfts, tpots := p.play(config)
	for i := range ttfts {
		means.ttft, means.tpot = means.ttft+ttfts[i]/float64(len(ttfts)), means.tpot+tpots[i]/float64(len(ttfts))
	}
	return means
}

func (p *point) medians(config engine.Config) latencies {
	ttfts, tpots := p.play(config)
	return latencies{stats.Percentile(ttfts, 0.5), stats.Percentile(tpots, 0.5)}
}

// estimate is a closed form of means, which is thousands of times quicker: a
// token waits for a decode step, and for its share of the others' prefills.
func (p *point) estimate(config *engine.Config) latencies {
	input, output := p.mean(p.input), p.mean(p.output)
	batch := make([]engine.Work, p.concurrency, p.concurrency+1)
	for i := range batch {
		batch[i] = engine.Work{Context: input + output/2, Tokens: 1}
	}
	decode := stepSeconds(config, batch...)
	prefill := stepSeconds(config, append(batch, engine.Work{Tokens: input, Prefill: true})...) - decode
	others := float64(p.concurrency - 1)
	return latencies{
		ttft: config.Cost.Request.Seconds() + 2*decode + prefill*(1+others/2/rounds),
		tpot: decode + others*prefill/float64(output),
	}
}

func stepSeconds(config *engine.Config, batch ...engine.Work) float64 {
	var times [1]time.Duration
	config.StepTimes(batch, nil, times[:])
	return times[0].Seconds()
}

// eachAtOnce calls f for every index below count.
func eachAtOnce(count int, f func(i int)) {
	var group sync.WaitGroup
	for i := range count {
		group.Go(func() { f(i) })
	}
	group.Wait()
}
