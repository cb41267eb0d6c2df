package setup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/setup/profile"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
)

const (
	longestContext = 1 << 24
	mostEngines    = 1024
	// MaxOverlong is the share of its turns that a trace may lose to the context limit unasked.
	MaxOverlong = 0.05
)

// resolveSimulator completes a simulated cluster.
func (s *Setup) resolveSimulator(getenv func(string) string) (err error) {
	// In this copy a profile's settings count as given. In s they must not, since the command line has only its name.
	merged, stored := *s, new(profile.Profile)
	if s.EngineProfile != "" {
		if stored, err = merged.applyProfile(); err != nil {
			return err
		}
	}
	s.Cluster = merged.Cluster
	merged.noteOverrides(s, stored)
	merged.setUpFault()
	if err := merged.resolveScheduler(); err != nil {
		return err
	}
	if merged.IsGiven("model-config") {
		err = merged.predictWorker(s, stored, getenv)
	} else {
		err = merged.checkWithoutModel(s)
	}
	if err != nil {
		return err
	}
	// A profile's limit is lowered to fit a smaller pool.
	capContext := !s.IsGiven("max-model-len")
	countErr := merged.countWorkers()
	if err := merged.sizePool(capContext); err != nil {
		return errors.Join(countErr, CannotRunError{err})
	}
	return countErr
}

// applyProfile sets the worker's fields that were not given from the engine profile.
// It returns the profile, without a model or a GPU that a flag replaces.
func (s *Setup) applyProfile() (*profile.Profile, error) {
	p, err := profile.Read(s.EngineProfile)
	if err != nil {
		return nil, fmt.Errorf("--engine-profile: %w", err)
	}
	fitted, err := workerOf(p.Settings, filepath.Dir(s.EngineProfile))
	if err != nil {
		return nil, fmt.Errorf("--engine-profile %s: %w", s.EngineProfile, err)
	}
	if s.IsGiven("model-config") {
		p.Model = nil
	}
	if s.IsGiven("gpu-type") {
		p.GPU = nil
	}
	if err := s.checkStillFitted(&fitted); err != nil {
		return nil, err
	}
	if e := &fitted.Cluster.Simulator.Engine; s.IsGiven(engineBlockSize) {
		// The worker's memory stays the same in blocks of another size.
		e.Blocks = e.Blocks * e.HashUnit / s.Cluster.Simulator.Engine.HashUnit
	}
	s.Cluster = s.Cluster.Clone()
	for _, f := range fitted.givenIn("worker") {
		if !s.IsGiven(f.Key) {
			f.in(s).Set(f.in(&fitted))
			s.Give(f.Key)
		}
	}
	s.Cluster.Simulator.Profile = &p.Fit
	return p, s.checkFields()
}

// workerOf returns the worker that the settings of a profile in a folder describe.
func workerOf(settings map[string]string, dir string) (Setup, error) {
	described := New(Worker)
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		name := dashed(strings.TrimLeft(key, "-"))
		if f := Worker.Lookup(name); f == nil {
			errs = append(errs, fmt.Errorf("%q is no setting of one worker; see 'turnload sim --help'", key))
		} else if described.IsGiven(f.Key) {
			errs = append(errs, fmt.Errorf("%s is set twice", name))
		} else if err := described.Set(f.Key, f.Locate(settings[key], dir)); err != nil {
			errs = append(errs, fmt.Errorf("invalid value %q for %s: %w", settings[key], name, err))
		}
	}
	return described, errors.Join(append(errs, described.checkFields())...)
}

// Profile returns the engine profile of a resolved worker. It holds the model and the GPU, and so needs no other file.
func (s *Setup) Profile(fit worker.Fit) profile.Profile {
	p := profile.Profile{Settings: s.ProfileSettings(), Fit: fit}
	if prediction := s.Cluster.Simulator.Prediction; prediction != nil {
		p.Model, p.GPU = prediction.Model, &prediction.GPU
	}
	return p
}

// ProfileSettings returns the worker's fields that were given, as an engine profile holds them.
func (s *Setup) ProfileSettings() map[string]string {
	settings := make(map[string]string)
	for _, f := range s.givenIn("worker") {
		text := s.Text(f)
		if f.ValueName() == "duration" {
			text = strings.Replace(text, "µ", "u", 1) // people edit profiles, and can type that
		}
		settings[Worker.Flag(f)] = text
	}
	return settings
}

// setUpFault changes the defaults to a set-up in which the fault shows.
func (s *Setup) setUpFault() {
	c, e := s.Cluster, &s.Cluster.Simulator.Engine
	switch e.Fault {
	case engine.JointHit:
		byDefault(s, "hybrid", &e.Hybrid, true)
		byDefault(s, "prefill-workers", &c.PrefillWorkers, 1)
		byDefault(s, "decode-workers", &c.DecodeWorkers, 1)
	case engine.UnalignedHit:
		byDefault(s, "hybrid", &e.Hybrid, true)
		byDefault(s, "decode-context-parallel-size", &e.ContextParallel, 2)
		byDefault(s, "speculative", &e.Speculative, true)
		byDefault(s, "kv-store-blocks", &c.Simulator.StoreBlocks, 100_000)
		byDefault(s, "enable-prefix-caching", &e.PrefixCaching, false) // so that every hit comes from the store
	}
}

func (s *Setup) countWorkers() error {
	c := s.Cluster
	switch {
	case (c.PrefillWorkers > 0) != (c.DecodeWorkers > 0):
		return errors.New("a disaggregated cluster needs both --prefill-workers and --decode-workers")
	case !c.Disaggregated() && s.IsGiven("connector", "prefill-routing", "decode-routing"):
		return errors.New("--connector, --prefill-routing and --decode-routing need a disaggregated cluster: give --prefill-workers and --decode-workers")
	case c.Disaggregated() && (s.IsGiven("workers") || c.Routing.Policy != ""):
		return errors.New("--workers and --policy are not for a disaggregated cluster, which takes --prefill-workers, --decode-workers, --prefill-routing and --decode-routing")
	case c.Disaggregated():
		c.Workers = 0
	}
	engines := c.WorkerCount() * c.Simulator.Ranks
	return refuseIf(engines > mostEngines, "the workers and their ranks make %s engines, and the simulator holds %s", units.Count(engines), units.Count(mostEngines))
}

// sizePool refuses, as vLLM does, a context limit that the pool cannot hold, or with capContext lowers it.
func (s *Setup) sizePool(capContext bool) error {
	w, e := s.Cluster.Simulator, &s.Cluster.Simulator.Engine
	limit := longestContext
	if w.Prediction == nil {
		byDefault(s, "num-gpu-blocks-override", &e.Blocks, defaultBlocks(e))
	} else {
		limit = min(limit, cmp.Or(w.Prediction.Model.MaxContext, limit))
	}
	if e.HostBytes > 0 && e.HostBlocks() == 0 {
		return fmt.Errorf("--kv-offloading-size %s GiB holds no block of %d tokens at --kv-bytes-per-token %s",
			s.Text(fieldOf("kv-offloading-size")), e.BlockTokens(), s.Text(fieldOf("kv-bytes-per-token")))
	}
	pool := e.MaxContext()
	byDefault(s, "max-model-len", &w.MaxModelLen, limit)
	if capContext {
		w.MaxModelLen = min(w.MaxModelLen, pool)
	}
	if w.Prediction != nil {
		s.noteContext()
	}
	if pool < 2 {
		return fmt.Errorf("a pool of %s holds no request; raise --num-gpu-blocks-override to %d", units.Counted(e.Blocks, "block"), e.BlocksToHold(2))
	}
	// The pool of a worker that is to be fitted may be yet to be found.
	return refuseIf(w.MaxModelLen > pool && s.Command != Worker, "--max-model-len %d does not fit a KV pool of %d tokens; lower it, or raise --num-gpu-blocks-override to %d",
		w.MaxModelLen, e.PoolTokens(), e.BlocksToHold(w.MaxModelLen))
}

func defaultBlocks(e *engine.Config) int { return max(2, engine.DefaultPoolTokens/max(1, e.HashUnit)) }

// hasDefaultPool reports whether the built-in simulator's pool is one that the user has not sized.
func (s *Setup) hasDefaultPool() bool {
	return s.BuiltIn() && !s.IsGiven("num-gpu-blocks-override", "max-model-len", "engine-profile", "model-config")
}

// growPool makes a default pool hold the longest turn of a trace in which many turns exceed it.
func (s *Setup) growPool(t *workload.Trace) {
	if !s.hasDefaultPool() || s.SkipOverlong || float64(t.Overlong(s.Cluster.Simulator.MaxModelLen)) <= MaxOverlong*float64(s.Trace.Requests) {
		return
	}
	longest := 0
	for turn := range t.AllTurns() {
		longest = max(longest, t.Input(turn)+t.Output(turn))
	}
	longest = min(longest, cmp.Or(s.MaxContext, longest)) // sessions are compacted to that
	if s.Cluster.Simulator.MaxModelLen < longest && longest <= longestContext {
		s.Cluster = s.Cluster.Clone()
		w := s.Cluster.Simulator
		w.Engine.Blocks = w.Engine.BlocksToHold(longest)
		w.MaxModelLen = min(w.Engine.MaxContext(), longestContext)
	}
}

// PoolHasGrown reports whether the simulator's pool was made larger than its default, to hold the trace's longest turn.
func (s *Setup) PoolHasGrown() bool {
	return s.hasDefaultPool() && s.Cluster.Simulator.Engine.Blocks != defaultBlocks(&s.Cluster.Simulator.Engine)
}
