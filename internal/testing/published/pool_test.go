package published

import (
	"cmp"
	"math"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/predict"
	"github.com/turnload/turnload/internal/stats"
)

// A pool is what one worker logged as it started.
type pool struct {
	model              string
	worker             predict.Worker
	tokens, weightsGiB float64
}

// readPools leaves out the tokens of hybrid caches, which are no capacity.
func readPools(tb testing.TB) (pools []pool) {
	for _, r := range readTable(tb, "pools.csv") {
		p := pool{model: r.text("model"), tokens: r.number("pool_tokens"), weightsGiB: r.number("weights_gib")}
		p.worker = newWorker(readModel(tb, p.model), r.text("gpu"), engine.Kind(r.text("engine")), predict.Deployment{
			TensorParallel: r.count("tp"), Quantization: r.text("precision"), KVCacheDType: r.text("kv_dtype"),
			MemoryShare: cmp.Or(r.number("memory_fraction"), 0.9), // vLLM's default at the time
		})
		if strings.Contains(r.text("note"), "not a capacity") {
			p.tokens = 0
		}
		pools = append(pools, p)
	}
	return pools
}

// predict returns the tokens as vLLM logged them, which count a sliding window's layers in full.
func (p *pool) predict(reserves predict.Reserves) (tokens float64, prediction *predict.Prediction) {
	c := predict.Fitted()
	c.Reserves = reserves
	config, prediction, err := p.worker.Derive(c)
	if err != nil {
		panic(err)
	}
	return float64(config.PoolTokens()) / (1 + config.WindowShare), prediction
}

// deriveReserves returns the median of each reserve over all models but one.
func deriveReserves(pools []pool, leftOut string) (reserves predict.Reserves) {
	kinds := func(r *predict.Reserves) []*float64 {
		return []*float64{&r.OneGPU, &r.SeveralGPUs, &r.LargeMoE, &r.SGLang}
	}
	for kind, reserve := range kinds(&reserves) {
		var oneGiB predict.Reserves
		*kinds(&oneGiB)[kind] = 1
		var needed []float64
		for _, p := range pools {
			whole, _ := p.predict(predict.Reserves{})
			if less, _ := p.predict(oneGiB); less < whole && p.tokens > 0 && p.model != leftOut {
				needed = append(needed, (whole-p.tokens)/(whole-less))
			}
		}
		if *reserve = reserves.SeveralGPUs; len(needed) > 0 {
			*reserve = math.Round(10*stats.Percentile(needed, 0.5)) / 10
		}
	}
	return reserves
}

// TestPoolsOfModelsThatWereLeftOut prints its table under -v.
func TestPoolsOfModelsThatWereLeftOut(t *testing.T) {
	pools := readPools(t)
	if derived := deriveReserves(pools, ""); derived != predict.Fitted().Reserves {
		t.Errorf("the logs give the reserves %+v", derived)
	}
	var tokens, weights misses
	for _, p := range pools {
		predicted, prediction := p.predict(deriveReserves(pools, p.model))
		weightsGiB := float64(prediction.WeightBytes) / (1 << 30)
		tokens.add(predicted, p.tokens)
		weights.add(weightsGiB, p.weightsGiB)
		t.Logf("%s on %d %s, %s: %.0f tokens for %.0f; %.2f GiB of weights for %.2f",
			p.model, p.worker.TensorParallel, p.worker.GPU.Name, p.worker.Engine.Kind, predicted, p.tokens, weightsGiB, p.weightsGiB)
	}
	t.Logf("rows, median, p90, bias\n| pool | %v |\n| weights | %v |", tokens, weights)
	if tokens.spread().Median > 0.05 || weights.spread().P90 > 0.05 {
		t.Error("the pools or the weights are over 5% off")
	}
}
