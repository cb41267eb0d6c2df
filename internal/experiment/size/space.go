package size

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/setup/profile"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
)

const (
	mostSetups = 1000
	// usualHostGiB is for each GPU. Servers with eight GPUs have about 2 TB.
	usualHostGiB, usualHostSizes = 192, 2
	// Unasked, so many parallel sizes are tried, none above mostParallel, and one beyond a node only if fewer than two fit within.
	usualParallelSizes, mostParallel, nodeGPUs = 3, 64, 8
)

// Lists hold the values to try, as flags spell them. An empty one stands for the sensible values.
type Lists struct {
	GPUTypes, Profiles, TensorParallel, KVTypes, HostGiB, Policies []string
}

// A Space is the set-ups to choose among, each with its trace.
type Space struct {
	Options
	search     setup.SearchOptions
	out        string
	candidates []*candidate
	rejected   []sizing.Rejected
	// policyGiven reports that the user has chosen how to route.
	policyGiven bool
}

// A builder makes the candidates of a Space.
type builder struct {
	*Space
	getenv  func(string) string
	version string
	traces  run.Traces
	// options are those of --policy-option, and untaken those that no policy has taken yet.
	options, untaken []string
	// poolFlags apply only to prefill and decode pools.
	poolFlags setup.Setup
}

// NewSpace takes an unresolved search that lacks the flags of the Lists. Any error is a fault of the flags or the files.
func NewSpace(ctx context.Context, base setup.Setup, o Options, version string, getenv func(string) string) (*Space, error) {
	b := &builder{Space: &Space{Options: o, out: base.Out}, getenv: getenv, version: version, poolFlags: base}
	b.policyGiven = len(o.Policies) > 0 || base.IsGiven("policy-option", "prefill-routing", "decode-routing")
	if err := b.prepare(&base); err != nil {
		return nil, err
	}
	workers, err := b.workers(base)
	if err != nil {
		return nil, err
	}
	count := len(workers) * cmp.Or(len(o.HostGiB), usualHostSizes) * max(1, len(o.Policies))
	if o.Disaggregated {
		count *= 2
	}
	if count > mostSetups {
		return nil, fmt.Errorf("the lists make %s set-ups, and the limit is %s", units.Count(count), units.Count(mostSetups))
	}
	for _, w := range workers {
		if err := b.addWorker(ctx, w); err != nil {
			return nil, err
		}
	}
	if len(b.candidates) > 0 && len(b.untaken) > 0 {
		return nil, fmt.Errorf("--policy-option %s is no option of any policy that is tried; 'turnload proxy --help' lists them", b.untaken[0])
	}
	b.shareTrace()
	if len(b.candidates) == 0 {
		last := b.rejected[len(b.rejected)-1]
		return nil, fmt.Errorf("no set-up can be tried. %s: %s", last.Name, last.Reason)
	}
	return b.Space, b.price()
}

// prepare makes base the part that all set-ups share.
func (b *builder) prepare(base *setup.Setup) error {
	switch {
	case base.IsGiven("vary") && base.Search.Vary != setup.VaryWorkers:
		return errors.New("size finds the workers for a load; 'turnload search' finds the load for some workers")
	case base.IsGiven("virtual") && !base.Virtual:
		return errors.New("size runs in virtual time; 'turnload search --vary workers' tries real workers")
	case base.IsGiven("prefill-workers", "decode-workers"):
		return errors.New("size chooses the prefill and decode workers: give --disaggregated in place of their counts")
	case base.IsGiven(poolKeys()...) && !b.Disaggregated:
		return errors.New("--connector, --prefill-routing and --decode-routing need --disaggregated")
	case base.LostAtStart() > 0:
		return errors.New("give --survive in place of an --event that loses workers at the start, so that they count as spares")
	case slices.ContainsFunc(base.Planned, func(e cluster.Event) bool { return e.Action == cluster.Add || e.Side != "" }):
		return errors.New("size counts all workers, and chooses the pools, so an --event can neither add workers nor name a side")
	case base.IsGiven("time-scale", "step-logs"):
		return errors.New("--time-scale and --step-logs are for one run: give them to srr, with a set-up's args")
	case len(b.Prices.GPUs) == 0 && b.Prices.Host != nil:
		return errors.New("--price needs the GPUs' prices beside that of host memory")
	}
	base.Search.Vary, base.Virtual = setup.VaryWorkers, true
	if base.Give("virtual"); !base.IsGiven("duration") {
		base.SteadyS = workload.MaxTime.Seconds() / 2 // so that no event comes too late, until planRounds has chosen a length
	}
	b.search, b.options, b.untaken = base.Search, base.Cluster.Routing.Options, slices.Clone(base.Cluster.Routing.Options)
	for _, key := range append(poolKeys(), "workers", "policy-option") {
		base.Unset(key)
	}
	return base.ReadModel(b.getenv)
}

func poolKeys() []string { return []string{"connector", "prefill-routing", "decode-routing"} }

// each returns a copy of each set-up for each value of a flag. Without values they stay as they are.
func each(setups []setup.Setup, key string, values []string) (varied []setup.Setup, err error) {
	if len(values) == 0 {
		return setups, nil
	}
	if len(setups)*len(values) > mostSetups {
		return nil, fmt.Errorf("the lists make over %s set-ups, which is the limit", units.Count(mostSetups))
	}
	for _, s := range setups {
		for _, value := range values {
			if err := s.Set(key, strings.TrimSpace(value)); err != nil {
				return nil, fmt.Errorf("invalid value %q for --%s: %w", value, key, err)
			}
			varied = append(varied, s)
		}
	}
	return varied, nil
}

// workers returns a set-up for each GPU or profile, parallel size and KV format.
func (b *builder) workers(base setup.Setup) (workers []setup.Setup, err error) {
	gpus, kvTypes, starts := b.GPUTypes, b.KVTypes, []setup.Setup{base}
	predicts := base.IsGiven("model-config") && (len(b.Profiles) == 0 || len(gpus) > 0)
	if predicts && len(gpus) == 0 {
		gpus = b.usualGPUs()
	}
	// A fit is of one worker, so it stands beside the predictions. Other profiles hold settings for them.
	var fits, settings []string
	for _, path := range b.Profiles {
		if p, err := profile.Read(path); predicts && err == nil && p.IsMeasured() {
			fits = append(fits, path)
		} else {
			settings = append(settings, path)
		}
	}
	if predicts && len(kvTypes) == 0 && len(settings) == 0 {
		kvTypes = []string{"auto", "fp8"}
	}
	if starts, err = each(starts, "engine-profile", settings); err != nil {
		return nil, err
	}
	if starts, err = each(starts, "gpu-type", gpus); err != nil {
		return nil, err
	}
	for _, start := range starts {
		sizes := b.TensorParallel
		if predicts && len(sizes) == 0 && len(settings) == 0 {
			sizes = b.usualParallelSizes(start)
		}
		sized, err := each([]setup.Setup{start}, "tensor-parallel-size", sizes)
		if err != nil {
			return nil, err
		}
		workers = append(workers, sized...)
	}
	if workers, err = each(workers, "kv-cache-dtype", kvTypes); err != nil || len(fits) == 0 {
		return workers, err
	}
	base.UnsetPrediction()
	fitted, err := each([]setup.Setup{base}, "engine-profile", fits)
	return append(fitted, workers...), err
}

// usualGPUs returns those that have a price, or else the ones that clusters are mostly made of.
func (b *builder) usualGPUs() (names []string) {
	for _, price := range b.Prices.GPUs {
		names = append(names, price.Name)
	}
	if names == nil {
		return []string{"H100", "H200", "B200"}
	}
	return names
}

// usualParallelSizes returns the smallest that can run, after the one below them, whose rejection says why it cannot.
func (b *builder) usualParallelSizes(s setup.Setup) (sizes []string) {
	fitting := 0
	for size := 1; size <= mostParallel && fitting < usualParallelSizes && (size <= nodeGPUs || fitting < 2); size *= 2 {
		probe := s
		_ = probe.Set("tensor-parallel-size", strconv.Itoa(size)) // it is a number
		if _, cannot := errors.AsType[setup.CannotRunError](probe.Resolve(b.getenv)); !cannot {
			fitting, sizes = fitting+1, append(sizes, strconv.Itoa(size))
		} else if fitting == 0 && (size <= nodeGPUs || sizes == nil) {
			sizes = []string{strconv.Itoa(size)}
		}
	}
	return sizes
}

// addWorker adds a worker with each size of host memory and each policy.
func (b *builder) addWorker(ctx context.Context, worker setup.Setup) error {
	hosts := b.HostGiB
	if probe := worker; len(hosts) == 0 && probe.Resolve(b.getenv) == nil {
		// Only a model tells how many tokens a GiB holds.
		if w := probe.Cluster.Simulator; w.Engine.HostBytes == 0 && (w.Prediction != nil || w.Profile == nil) {
			hosts = []string{"0", strconv.Itoa(usualHostGiB * max(1, w.Deployment.TensorParallel))}
		}
	}
	setups, err := each([]setup.Setup{worker}, "kv-offloading-size", hosts)
	if err == nil {
		setups, err = each(setups, "policy", b.Policies)
	}
	for i := 0; err == nil && i < len(setups); i++ {
		err = b.add(ctx, setups[i])
	}
	return err
}

func (b *builder) add(ctx context.Context, s setup.Setup) error {
	err := run.Resolve(&s, b.getenv)
	if why, cannot := errors.AsType[setup.CannotRunError](err); cannot {
		if name := b.choiceOf(&s).Name; !slices.ContainsFunc(b.rejected, func(r sizing.Rejected) bool { return r.Name == name }) {
			b.reject(name, "It cannot run: %v.", why)
		}
		return nil
	} else if err != nil {
		return err
	}
	spec, err := b.traces.Load(ctx, s)
	if err != nil {
		return err
	}
	spec.Command, spec.Version = setup.SRR, b.version
	if err := b.addResolved(spec); err != nil || !b.Disaggregated {
		return err
	}
	spec.Disaggregate(1, 1)
	for _, key := range poolKeys() {
		if b.poolFlags.IsGiven(key) {
			if err := spec.Take(key, &b.poolFlags); err != nil {
				return err
			}
		}
	}
	return b.addResolved(spec)
}

func (b *builder) addResolved(spec run.Spec) error {
	taken, err := spec.UseOptions(b.options)
	if err != nil {
		return err
	}
	b.untaken = slices.DeleteFunc(b.untaken, func(option string) bool { return slices.Contains(taken, option) })
	if spec.Cluster.Simulator.Engine.HostBytes == 0 && spec.EngineProfile == "" {
		spec.Unset("kv-offloading-size") // its commands need not say so
	}
	c := &candidate{Choice: b.choiceOf(&spec.Setup), spec: spec, lost: b.search.Survive, tried: make(map[int][]trial), splits: make(map[int]pools)}
	// Two spellings may mean one set-up, as auto and fp8 do for some models.
	if !slices.ContainsFunc(b.candidates, func(other *candidate) bool { return other.Choice == c.Choice }) {
		b.candidates = append(b.candidates, c)
	}
	return nil
}

func (s *Space) reject(name, format string, args ...any) {
	s.rejected = append(s.rejected, sizing.Rejected{Name: name, Reason: fmt.Sprintf(format, args...)})
}

// shareTrace gives all set-ups the same sessions. One with a lower context limit would have them compacted, and so less to do.
func (s *Space) shareTrace() {
	if len(s.candidates) == 0 {
		return
	}
	widest := slices.MaxFunc(s.candidates, func(a, b *candidate) int { return cmp.Compare(a.spec.MaxContext, b.spec.MaxContext) }).spec
	whole := widest.Workload
	widest.FitContext(widest.MaxContext)
	s.candidates = slices.DeleteFunc(s.candidates, func(c *candidate) bool {
		if limit := c.spec.MaxContext; limit < widest.MaxContext && whole.Overlong(limit) > 0 {
			s.reject(c.Name, "It holds contexts of %s tokens, and the trace has longer ones. With --max-context %d, sessions are compacted to that for all set-ups.",
				units.Count(limit), limit)
			return true
		}
		c.spec.Workload = widest.Workload
		if c.basis = c.spec.Basis(); c.basis.WhyNoVerdict() != "" {
			s.reject(c.Name, "It cannot be judged: %s.", c.basis.WhyNoVerdict())
			return true
		}
		return false
	})
}
