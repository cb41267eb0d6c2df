package compare

import (
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/setup"
)

// A Router says how to set up a real router as its model was in the best cell that had one.
type Router struct {
	Cell string `json:"cell"`
	// Flags has the router's own command line or configuration: one, or one for each side that has a model if it is not Deployable.
	Flags []string `json:"flags"`
	// Deployable reports that one real router can choose all workers as Cell did.
	Deployable bool `json:"deployable"`
	// Defaults names a cell that ran the same set-up with the router's default options. It may be Cell itself.
	Defaults *string `json:"defaults_cell"`
	// VersusDefaults sets Cell against that one, if it is another, by the figure that ranks them.
	VersusDefaults Verdict `json:"versus_defaults,omitempty"`
}

// bestRouter takes cells with the best first. It returns nil if none has the model of a real router.
func bestRouter(ranked []Side, key string) *Router {
	for _, side := range ranked {
		cluster := side.Runs[0].Cluster
		if cluster == nil {
			continue
		}
		found := &Router{Cell: side.Name}
		if found.Flags, found.Deployable = routerFlags(cluster.Routing, cluster.Disaggregated()); found.Flags == nil {
			continue
		}
		// The cell itself comes before any of its equals.
		if i := slices.IndexFunc(ranked, func(other Side) bool { return isUntuned(&other.Runs[0].Setup, &side.Runs[0].Setup) }); i >= 0 {
			found.Defaults = &ranked[i].Name
			if versus, err := compare(ranked[i].Runs, side.Runs); err == nil && ranked[i].Name != side.Name {
				found.VersusDefaults = versus.Metrics[key].Verdict
			}
		}
		return found
	}
	return nil
}

// routerFlags returns nil if no policy in use models a real router.
func routerFlags(routing route.Config, disaggregated bool) (flags []string, deployable bool) {
	for _, deployment := range routing.Deployments(disaggregated) {
		flags = append(flags, deployment.Text)
	}
	if flags = slices.Compact(flags); !disaggregated || flags == nil {
		return flags, true
	}
	sides := routing.Variants(true)
	prefill, decode := sides[0].Policy, sides[1].Policy
	inTurn := func(p route.PolicyName) bool { return p == route.InTurn || p == route.RoundRobin }
	// Without a flag for a side, these routers would give it cache_aware.
	const prefillFlag, decodeFlag = " --prefill-policy ", " --decode-policy "
	switch {
	case len(flags) == 2:
		// The prefill side's command may begin by writing a file.
		prefillProgram, _, _ := strings.Cut(flags[0], prefillFlag)
		program, decodeRest, hasFlag := strings.Cut(flags[1], decodeFlag)
		if !hasFlag || !strings.HasSuffix(prefillProgram, program) || prefill == decode && !sides[0].Equal(sides[1]) {
			return flags, false
		}
		if prefill == decode {
			decodeRest = string(decode) // they share the options
		}
		return []string{flags[0] + decodeFlag + decodeRest}, true
	case inTurn(decode) && strings.Contains(flags[0], prefillFlag):
		return []string{flags[0] + decodeFlag + string(route.RoundRobin)}, true
	case inTurn(prefill) && strings.Contains(flags[0], decodeFlag):
		return []string{flags[0] + prefillFlag + string(route.RoundRobin)}, true
	}
	return flags, prefill.IsModel() && decode.IsModel()
}

// isUntuned reports whether a set-up is another with the default options of its policies.
func isUntuned(s, tuned *setup.Setup) bool {
	if s.Cluster == nil || slices.ContainsFunc(setup.Differences(s, tuned), func(d setup.Difference) bool { return d.Key != policyOptionKey }) {
		return false
	}
	variants := func(s *setup.Setup) []route.Variant { return s.Cluster.Routing.Variants(s.Disaggregated()) }
	return slices.EqualFunc(variants(s), variants(tuned), func(a, b route.Variant) bool { return a.Equal(b.Untuned()) })
}
