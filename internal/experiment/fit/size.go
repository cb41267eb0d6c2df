package fit

import (
	"fmt"
	"math"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/units"
)

// endlessPool is the blocks of a pool whose size is unknown.
const endlessPool = 1 << 28

// sizeEngine returns the engine with the sizes that are known, measured or predicted. It marks those that are measured as given.
func (r *Result) sizeEngine(m *Measurement, known *setup.Setup) (engine.Config, error) {
	config, predicted := known.Cluster.Simulator.Engine, known.Cluster.Simulator.Prediction != nil
	predictedPool := config.PoolTokens()
	if gpus := known.Cluster.Simulator.Deployment.TensorParallel; m.tensorParallel > 0 && gpus > 0 && gpus != m.tensorParallel {
		return config, fmt.Errorf("the table's rows ran on %s, and the worker has %d; give --tensor-parallel-size %d", units.Counted(m.tensorParallel, "GPU"), gpus, m.tensorParallel)
	}
	switch unit := max(1, m.BlockTokens/config.ContextParallel); {
	case m.BlockTokens == 0 || known.IsGiven(blockKey):
	case predicted && config.Hybrid && config.Kind == engine.VLLM && unit < config.HashUnit:
		r.Notes = append(r.Notes, fmt.Sprintf("The worker's blocks of %d tokens are too small for the recurrent state that the model's config gives, "+
			"so the profile has blocks of %d. Check --kv-cache-dtype.", unit, config.HashUnit))
	default:
		config.HashUnit = unit
		r.Worker.Give(blockKey)
	}
	// States and windows take a share of the pool that depends on the prompts, so hits do not add up to it.
	miscounted := predicted && m.poolWasFilled && config.NeedsCheckpoints()
	switch {
	case known.IsGiven(poolKey):
	case m.PoolTokens > 0 && !miscounted:
		config.Blocks = m.poolBlocks(&config)
		r.Worker.Give(poolKey)
	case predicted:
		config.Blocks = max(2, predictedPool/config.BlockTokens())
		r.Notes = append(r.Notes, fmt.Sprintf("The measurements do not show the pool's size, so the profile has the predicted %s tokens.", units.Count(config.PoolTokens())))
	default:
		config.Blocks = endlessPool
		r.Notes = append(r.Notes, "The pool's size is unknown. The fit took it to be endless, and a prediction takes the simulator's default, "+
			"which decides its hit rate. Give --model-config and --gpu-type, or --"+poolKey+": the tokens that the engine prints as it starts, over --block-size.")
	}
	if m.MaxContext > 0 && config.Blocks != endlessPool && !known.IsGiven(contextKey) {
		r.Worker.Cluster.Simulator.MaxModelLen = min(m.MaxContext, config.MaxContext())
		r.Worker.Give(contextKey)
	}
	if !known.IsGiven(seqsKey) {
		config.MaxSeqs = max(config.MaxSeqs, m.mostDecoding())
		if !predicted { // the simulator's default is no engine's
			config.MaxSeqs = max(config.MaxSeqs, m.concurrency)
		}
	}
	return config, checkRoom(config, m.Loads)
}

// checkRoom refuses loads that the engine could never finish.
func checkRoom(config engine.Config, loads []*Load) error {
	longest := config.MaxContext()
	for _, load := range loads {
		for _, request := range load.Requests {
			if tokens := request.Prompt + request.Output; tokens > longest {
				return fmt.Errorf("a request of %s tokens does not fit a pool of %s; see --%s", units.Count(tokens), units.Count(config.PoolTokens()), poolKey)
			}
		}
	}
	return nil
}

// poolBlocks returns the size of the measured pool. What vLLM states is the context limit times the requests of that length
// that fit. That is no capacity if each of them also has recurrent states or a window, so their blocks are added.
func (m *Measurement) poolBlocks(c *engine.Config) int {
	if m.poolWasFilled || m.MaxContext == 0 || c.Kind != engine.VLLM || !c.NeedsCheckpoints() {
		return m.PoolTokens / c.BlockTokens()
	}
	return int(math.Round(c.StatedBlocks(m.MaxContext) * float64(m.PoolTokens) / float64(m.MaxContext)))
}
