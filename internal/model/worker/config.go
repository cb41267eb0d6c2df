package worker

import (
	"fmt"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/predict"
	"github.com/turnload/turnload/internal/schema"
)

// Config describes each worker of a simulated cluster. It is kept in run.json, so its keys are part of that format.
type Config struct {
	Model string `json:"served_model_name" flag:"served-model-name" hidden:"run" help:"model id in answers"`
	// MaxModelLen is no more than an engine's pool holds.
	MaxModelLen int `json:"max_model_len" flag:"max-model-len" range:"2..16777216" help:"context limit in tokens (default: what the pool holds)"`
	Ranks       int `json:"data_parallel_size" flag:"data-parallel-size" range:"1..256" help:"ranks behind each worker's URL, each an engine with its own cache"`
	// Lockstep is set if the ranks share the experts of an MoE model, and so take their steps together.
	Lockstep    bool               `json:"lockstep,omitempty"`
	Deployment  predict.Deployment `json:"deployment,omitzero"`
	Engine      engine.Config      `json:"engine"`
	StoreBlocks int                `json:"kv_store_blocks" flag:"kv-store-blocks" range:"0..1073741824" hidden:"run" help:"blocks in an external KV store that the workers share (default: no store)"`
	Replies     Replies            `json:"replies"`
	// Prediction is set if the Deployment names a model. Flags and a profile may have corrected what followed from it.
	Prediction *predict.Prediction `json:"prediction,omitempty"`
	// Profile is set if the settings come from an engine profile.
	Profile *Fit `json:"profile,omitempty"`
	// Overrides names the flags that changed the speed which was predicted or fitted.
	Overrides []string `json:"overrides,omitempty"`
}

// DefaultConfig leaves MaxModelLen and Engine.Blocks at 0, since they follow from other settings.
func DefaultConfig() Config {
	return Config{Model: "turnload-sim", Ranks: 1, Engine: engine.DefaultConfig()}
}

func (c *Config) newRanks(index int, external *engine.Store, origin time.Time) []*Worker {
	ranks := make([]*Worker, c.Ranks)
	for rank := range ranks {
		name := strconv.Itoa(index)
		if c.Ranks > 1 {
			name = fmt.Sprintf("%d_rank%d", index, rank)
		}
		ranks[rank] = New(engine.New(c.Engine, external))
		ranks[rank].ID, ranks[rank].Origin = schema.WorkerID(name), origin
	}
	return ranks
}

// GPUs returns how many a worker has, or 0 if its settings do not say.
func (c *Config) GPUs() int { return c.Deployment.TensorParallel * c.Ranks }
