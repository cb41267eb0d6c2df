package setup

import (
	"slices"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/setup/profile"
	"github.com/turnload/turnload/internal/units"
)

// speedKeys are those of the costs that a prediction derives, a fit measures and worker.Scaled multiplies.
func speedKeys() []string {
	return []string{"step-time", "token-time", "context-time", "attention-time", "mixed-context-time", "expert-time", "draft-time", "request-time", "prompt-time"}
}

// noteOverrides records what changes a predicted or fitted speed. The flags
// count as given in flags, and in s together with the settings of a profile.
func (s *Setup) noteOverrides(flags *Setup, p *profile.Profile) {
	w := s.Cluster.Simulator
	switch {
	case w.Profile.IsMeasured():
		stated, _ := workerOf(p.Settings, "") // applyProfile has checked them
		w.Overrides = slices.DeleteFunc(append(speedKeys(), "engine", "num-speculative-tokens", "accepted-tokens"), func(key string) bool {
			return !flags.IsGiven(key) || flags.Text(fieldOf(key)) == stated.Text(fieldOf(key))
		})
	case s.IsGiven("model-config"):
		w.Overrides = slices.DeleteFunc(speedKeys(), func(key string) bool { return !s.IsGiven(key) })
	}
}

// WorkerBasis returns that of the simulated workers. It is nil for real workers, and for the built-in one.
func (s *Setup) WorkerBasis() *worker.Basis {
	if !s.BuiltIn() {
		return nil
	}
	basis := s.Cluster.Simulator.Basis()
	switch basis.Kind {
	case worker.BuiltIn:
		return nil
	case worker.Predicted, worker.UnmeasuredProfile:
		basis.FitCommand = units.ShellLine(s.FitCommand())
	}
	return &basis
}

// FitCommand returns the words that fit the set-up's worker to a real one, on the host of that.
func (s *Setup) FitCommand() []string {
	known := Setup{Settings: s.Settings, Given: s.Given}
	// These say which worker it is, and may have come from a profile.
	usual := New(Worker)
	for _, key := range append(predictionKeys(), "accepted-tokens") {
		if f := fieldOf(key); s.Text(f) != usual.Text(f) {
			known.Give(key)
		}
	}
	// A fit takes a flag as a fact, and these are what it measures or what a real worker lacks.
	leftOut := append(speedKeys(), "time-scale", "fault", "num-gpu-blocks-override")
	return slices.Concat([]string{"turnload", "fit", "--endpoint=http://127.0.0.1:8000"}, known.flags(Worker, leftOut...), []string{"--out=fitted.yaml"})
}

// ScaleWorker multiplies the times of a resolved set-up's simulated workers, so that its command line repeats them.
func (s *Setup) ScaleWorker(by worker.Scaling) {
	before := *s
	s.Cluster = s.Cluster.Clone()
	w := s.Cluster.Simulator
	*w = w.Scaled(by)
	for _, key := range speedKeys() {
		if f := fieldOf(key); s.Text(f) != before.Text(f) {
			s.Give(key)
			if !slices.Contains(w.Overrides, key) {
				w.Overrides = append(slices.Clip(w.Overrides), key)
			}
		}
	}
}

// GPUCount returns how many GPUs the cluster has: --gpus, or else what its simulated workers say. It is 0 if nothing says.
func (s *Settings) GPUCount() int {
	if s.GPUs > 0 || !s.BuiltIn() {
		return s.GPUs
	}
	return s.Cluster.WorkerCount() * s.Cluster.Simulator.GPUs()
}
