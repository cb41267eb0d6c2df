package setup

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/predict"
	"github.com/turnload/turnload/internal/setup/modelconfig"
	"github.com/turnload/turnload/internal/setup/profile"
	"github.com/turnload/turnload/internal/units"
)

// deploymentKeys are those of the flags that only a prediction reads.
func deploymentKeys() []string {
	return []string{"gpu-type", "enable-expert-parallel", "quantization", "kv-cache-dtype", "gpu-memory-utilization"}
}

// modelKeys are those of the flags that name a model and say how it is deployed.
func modelKeys() []string { return append(deploymentKeys(), "model-config", "tensor-parallel-size") }

// predictionKeys are those of the flags that say which worker is predicted.
func predictionKeys() []string {
	return append(modelKeys(), "data-parallel-size", "engine", "num-speculative-tokens")
}

// A CannotRunError says why an engine would not start with flags that are each valid.
type CannotRunError struct{ error }

// ReadModel reads the config of --model-config ahead of Resolve, so that copies of the set-up share it.
func (s *Setup) ReadModel(getenv func(string) string) (err error) {
	if s.model == nil && s.IsGiven("model-config") {
		if s.model, err = modelconfig.Read(s.Cluster.Simulator.Deployment.ModelConfig, getenv); err != nil {
			return fmt.Errorf("--model-config: %w", err)
		}
	}
	return nil
}

// UnsetPrediction takes back the flags of the model and its deployment.
func (s *Setup) UnsetPrediction() {
	for _, key := range modelKeys() {
		s.Unset(key)
	}
	s.model = nil
}

// predictWorker derives what was not given from the model and the GPU. Those are read unless the stored profile
// has them. The flags count as given in flags, and in s together with the profile's settings.
func (s *Setup) predictWorker(flags *Setup, stored *profile.Profile, getenv func(string) string) (err error) {
	w, model, gpu := s.Cluster.Simulator, stored.Model, stored.GPU
	if !s.IsGiven("gpu-type") {
		return fmt.Errorf("--model-config needs --gpu-type: %s, or a YAML file of a GPU's figures", gpuNames())
	}
	if gpu == nil {
		if gpu, err = readGPU(w.Deployment.GPUType); err != nil {
			return fmt.Errorf("--gpu-type: %w", err)
		}
	}
	if model == nil {
		if err := s.ReadModel(getenv); err != nil {
			return err
		}
		model = s.model
	}
	byDefault(s, "tensor-parallel-size", &w.Deployment.TensorParallel, 1)
	start := predict.Worker{Model: model, GPU: *gpu, Deployment: w.Deployment, Ranks: w.Ranks, Engine: w.Engine}
	fromProfile := func(key string) bool { return s.IsGiven(key) && !flags.IsGiven(key) }
	start.KeepBlock = fromProfile(engineBlockSize) && s.IsGiven("num-gpu-blocks-override") // as the real worker had it
	s.adopt(start.Defaults())
	start.Engine = w.Engine
	derived, prediction, err := start.Derive(predict.Fitted())
	if err != nil {
		return CannotRunError{err}
	}
	s.adopt(derived)
	if fromProfile("num-gpu-blocks-override") && flags.IsGiven(engineBlockSize) {
		w.Engine.Blocks = w.Engine.PoolTokens() / derived.BlockTokens()
	}
	w.Engine.HashUnit = derived.HashUnit // as in vLLM, a recurrent state enlarges even a block whose size was given
	if flags.IsGiven("num-gpu-blocks-override") && w.Engine.Blocks > derived.Blocks*5/4 {
		prediction.Notes = append(prediction.Notes, fmt.Sprintf("The pool is larger than the %s tokens for which the GPUs have room.", units.Count(derived.PoolTokens())))
	}
	w.Prediction, w.Lockstep = prediction, model.Experts.Layers > 0 && w.Ranks > 1
	return errors.Join(
		refuseIf(w.Engine.Hybrid != derived.Hybrid, "--hybrid contradicts the model's config, which decides it"),
		refuseIf(w.Engine.Cost.Experts > 0 && model.Experts.Layers == 0, "--expert-time needs an MoE model, and this one is dense"))
}

// adopt replaces the engine's settings, but for those that were given.
func (s *Setup) adopt(config engine.Config) {
	given := Setup{Settings: Settings{Cluster: s.Cluster.Clone()}}
	s.Cluster.Simulator.Engine = config
	for _, f := range s.givenIn("worker") {
		f.in(s).Set(f.in(&given))
	}
}

// noteContext says where a predicted worker's context limit is not one that its engine would take unasked.
func (s *Setup) noteContext() {
	w := s.Cluster.Simulator
	var note string
	switch own := w.Prediction.Model.MaxContext; {
	case own > 0 && w.MaxModelLen > own:
		note = fmt.Sprintf("The context limit is beyond the model's own %s tokens, which a real worker allows only with RoPE scaling.", units.Count(own))
	case w.MaxModelLen < own && !s.IsGiven("max-model-len"):
		note = fmt.Sprintf("The pool cannot hold the model's %s tokens of context, so the limit is %s. A real worker needs that as its --max-model-len.",
			units.Count(own), units.Count(w.MaxModelLen))
	default:
		return
	}
	w.Prediction.Notes = append(w.Prediction.Notes, note)
}

func gpuNames() string {
	var names []string
	for _, gpu := range predict.GPUs() {
		names = append(names, gpu.Name)
	}
	return strings.Join(names, ", ")
}

// readGPU takes a name in the built-in table, or a file.
func readGPU(name string) (*predict.GPU, error) {
	if gpu, ok := predict.FindGPU(name); ok {
		return &gpu, nil
	}
	if !files.Exists(name) {
		return nil, fmt.Errorf("%.80q is neither a file nor one of %s", name, gpuNames())
	}
	const maxSize = 16 << 10
	text, err := files.ReadHead(name, maxSize+1)
	if err != nil {
		return nil, err
	}
	if len(text) > maxSize {
		return nil, fmt.Errorf("%s is over 16 KiB, which no GPU's figures are", name)
	}
	gpu := &predict.GPU{Name: strings.TrimSuffix(filepath.Base(name), filepath.Ext(name))}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(gpu); err != nil {
		return nil, fmt.Errorf("%s: %w; a GPU's file has plain numbers under the keys memory_gib, bandwidth_tb_s, bf16_tflops and link_gb_s", name, err)
	}
	gpu.Family = predict.Family(strings.ToLower(string(gpu.Family)))
	if err := gpu.Check(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return gpu, nil
}

// checkWithoutModel refuses the flags that would do nothing. Only a profile or a fit may count GPUs without a model.
func (s *Setup) checkWithoutModel(flags *Setup) error {
	key := s.firstGiven(append(deploymentKeys(), "expert-time")...)
	if key == "" && s.Command != Worker && flags.IsGiven("tensor-parallel-size") {
		return errors.New("--tensor-parallel-size needs --model-config and --gpu-type, which say what it changes; --gpus only counts GPUs")
	}
	return refuseIf(key != "", "--%s needs --model-config", key)
}

// resolveScheduler checks the flags that depend on each other, and sets what speculation implies.
func (s *Setup) resolveScheduler() error {
	e := &s.Cluster.Simulator.Engine
	if e.Drafts > 0 {
		byDefault(s, "speculative", &e.Speculative, true)
		// A draft layer and the head are about that share of an 8B model.
		byDefault(s, "draft-time", &e.Cost.Draft, e.Cost.Step*9/100)
	} else if s.IsGiven("num-speculative-tokens") {
		e.Accepted = 0 // a profile's speculation is switched off
	}
	return errors.Join(
		refuseIf(e.Drafts > 0 && !s.IsGiven("accepted-tokens"),
			"--num-speculative-tokens needs --accepted-tokens: what a step yields on average, from 1 to %d, which vLLM logs as the mean acceptance length", e.Drafts+1),
		refuseIf(e.Drafts == 0 && e.Accepted > 0, "--accepted-tokens needs --num-speculative-tokens"),
		refuseIf(e.Drafts > 0 && e.Accepted > float64(e.Drafts+1), "--accepted-tokens %v is more than the %d that a step can yield", e.Accepted, e.Drafts+1),
		refuseIf(e.Kind == engine.SGLang && e.LongPrefill > 0, "--long-prefill-token-threshold is vLLM's; SGLang has no such limit"))
}

// checkStillFitted refuses flags that make another worker of one whose costs or pool a profile states.
func (s *Setup) checkStillFitted(stated *Setup) error {
	if !stated.IsGiven("step-time", "token-time", "context-time", "attention-time", "expert-time", "num-gpu-blocks-override") {
		return nil
	}
	keys := modelKeys()
	if stated.IsGiven("model-config") {
		keys = append(keys, "engine", "decode-context-parallel-size")
	}
	if stated.IsGiven("expert-time") {
		keys = append(keys, "data-parallel-size")
	}
	for _, key := range keys {
		if f := fieldOf(key); s.IsGiven(key) && !strings.EqualFold(s.Text(f), stated.Text(f)) {
			return fmt.Errorf("--%s %s makes another worker than the one whose costs and pool %s states; predict it with --model-config and no profile, or fit it",
				key, s.Text(f), s.EngineProfile)
		}
	}
	return nil
}
