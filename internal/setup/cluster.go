package setup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire/transport"
)

// BuiltIn reports whether the server is the built-in simulator.
func (s *Settings) BuiltIn() bool { return s.Cluster != nil && s.Cluster.Simulator != nil }

// Disaggregated reports whether the run starts a cluster of prefill and decode workers.
func (s *Settings) Disaggregated() bool { return s.Cluster != nil && s.Cluster.Disaggregated() }

// resolveCluster decides what a run starts: nothing, the proxy before real workers, or the simulator.
func (s *Setup) resolveCluster(getenv func(string) string) (err error) {
	given, hasWorkers := s.givenIn("cluster", "routing", "worker"), s.IsGiven("worker", "prefill", "decode")
	switch {
	case s.IsGiven("endpoint") && hasWorkers:
		return errors.New("--endpoint sends to a server as it is; --worker, --prefill and --decode put a proxy before it. Give one or the other")
	case s.IsGiven("endpoint") && len(given) > 0:
		return fmt.Errorf("--%s sets up the built-in simulator or proxy, which --endpoint replaces", given[0].Key)
	case s.IsGiven("endpoint"):
		s.Cluster = nil
		return nil
	case hasWorkers:
		err = s.resolveRealWorkers()
	default:
		err = s.resolveSimulator(getenv)
	}
	s.implyUnified()
	routing := &s.Cluster.Routing
	if routing.Policy == "" && !s.Disaggregated() {
		routing.Policy = route.DefaultPolicy
	}
	s.followPolicy()
	if err != nil {
		return err
	}
	return s.resolvePolicyOptions()
}

func (s *Setup) resolvePolicyOptions() (err error) {
	routing := &s.Cluster.Routing
	if !s.Virtual {
		*routing, err = routing.WithoutEvents(s.Disaggregated())
	}
	return cmp.Or(err, routing.CheckOptions(s.Disaggregated()))
}

// implyUnified chooses unified where only its flags name a policy: they set up the default policy when that was unified.
func (s *Setup) implyUnified() {
	if s.IsGiven("overload-factor", "lmetric-plus-one") && !s.Disaggregated() && !s.IsGiven("policy", "prefill-routing", "decode-routing") {
		s.Cluster.Routing.Policy = route.Unified
		s.Give("policy")
	}
}

// usualShadowBlock returns the proxy's block that follows from the other flags. A count of blocks
// fixes it, so that the count stands for as many tokens under every policy.
func (s *Setup) usualShadowBlock() int {
	routing, shrink := s.Cluster.Routing, s.Trace.Transform.Shrink
	if routing.ShadowBlocks > 0 {
		return max(1, route.DefaultBlockSize/shrink)
	}
	return routing.BlockSizeFor(shrink)
}

func (s *Setup) hasUnusualShadowBlock() bool {
	return s.Cluster != nil && s.Cluster.Routing.BlockSize != 0 && s.Cluster.Routing.BlockSize != s.usualShadowBlock()
}

// followPolicy sets the defaults that depend on the policy.
func (s *Setup) followPolicy() {
	byDefault(s, "shadow-block-size", &s.Cluster.Routing.BlockSize, s.usualShadowBlock())
}

// followShadowBlocks is for the servers, which otherwise leave the block to the proxy.
func (s *Setup) followShadowBlocks() {
	if s.IsGiven("shadow-blocks") {
		s.followPolicy()
	}
}

// UsePolicy has a resolved set-up choose among its colocated or its prefill workers in another way, as if flags had said so.
func (s *Setup) UsePolicy(policy route.Variant) {
	s.Cluster = s.Cluster.Clone()
	s.Cluster.Routing = s.Cluster.Routing.Using(policy, s.Disaggregated())
	if s.Disaggregated() {
		s.Give("prefill-routing", "policy-option")
	} else {
		s.Give("policy", "policy-option")
	}
	s.followPolicy()
}

// UseOptions gives a resolved set-up those of some --policy-option values that its policies take, and returns them.
func (s *Setup) UseOptions(options []string) (taken []string, err error) {
	s.Unset("policy-option")
	routing := &s.Cluster.Routing
	routing.Options = options
	unread := routing.UnreadOptions(s.Disaggregated())
	routing.Options = slices.DeleteFunc(slices.Clone(options), func(option string) bool { return slices.Contains(unread, option) })
	s.Give("policy-option")
	s.followPolicy()
	return routing.Options, routing.CheckOptions(s.Disaggregated())
}

// disaggregatedOnly names the fields that mean nothing to colocated workers.
func disaggregatedOnly() []string {
	return []string{"connector", "prefill-routing", "decode-routing", "bootstrap-port"}
}

func (s *Setup) resolveRealWorkers() error {
	s.Cluster.Simulator = nil
	s.listRealWorkers()
	unused := []string{"policy"}
	if len(s.WorkerURLs) > 0 {
		unused = disaggregatedOnly()
	}
	for _, f := range s.givenIn("cluster", "routing", "worker") {
		if f.part.name != "routing" || slices.Contains(unused, f.Key) {
			return fmt.Errorf("--%s does not apply to the workers given", f.Key)
		}
	}
	if s.IsGiven("prefill") != s.IsGiven("decode") || s.IsGiven("worker") == s.IsGiven("prefill") {
		return errors.New("give either --worker, or both --prefill and --decode")
	}
	for _, f := range s.givenIn("real workers") {
		for _, url := range s.Values(f) {
			if _, err := transport.ParseEndpoint(url); err != nil {
				return fmt.Errorf("--%s: %w", f.Key, err)
			}
		}
	}
	return nil
}

func (s *Setup) listRealWorkers() {
	c := s.Cluster
	c.Workers, c.PrefillWorkers, c.DecodeWorkers = len(s.WorkerURLs), len(s.PrefillURLs), len(s.DecodeURLs)
	c.Real = &cluster.Real{URLs: slices.Concat(s.WorkerURLs, s.PrefillURLs, s.DecodeURLs), CACert: s.CACert, Insecure: s.Insecure}
}

// SetWorkers has a resolved set-up use so many colocated workers: simulated ones, or the first of its real ones.
func (s *Setup) SetWorkers(count int) {
	s.Cluster = s.Cluster.Clone()
	if s.BuiltIn() {
		s.Cluster.Workers = count
		s.Give("workers")
		return
	}
	s.WorkerURLs = s.WorkerURLs[:count]
	s.listRealWorkers()
}

// Disaggregate has a resolved set-up split its simulated workers into two pools, each chosen among as the colocated ones were.
func (s *Setup) Disaggregate(prefill, decode int) {
	if policy := route.SideRouting(s.Cluster.Routing.Policy); policy != "" {
		s.Unset("policy")
		s.Cluster.Routing.PrefillRouting, s.Cluster.Routing.DecodeRouting = policy, policy
	}
	s.Unset("workers")
	s.Cluster.Workers, s.Cluster.PrefillWorkers, s.Cluster.DecodeWorkers = 0, prefill, decode
	s.Give("prefill-workers", "decode-workers", "prefill-routing", "decode-routing")
	s.followPolicy()
}

// checkProxyUnused refuses the proxy's settings for simulated workers that have no proxy.
func (s *Setup) checkProxyUnused() error {
	for _, f := range s.givenIn("routing") {
		if !s.Cluster.HasProxy() && f.Key != "policy" && !slices.Contains(disaggregatedOnly(), f.Key) {
			return fmt.Errorf("--%s sets up the proxy, which --policy starts", f.Key)
		}
	}
	return nil
}
