package compare

import (
	"slices"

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
		if found.Flags, found.Deployable = cluster.Routing.RouterFlags(cluster.Disaggregated()); found.Flags == nil {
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

// isUntuned reports whether a set-up is another with the default options of its policies.
func isUntuned(s, tuned *setup.Setup) bool {
	if s.Cluster == nil || slices.ContainsFunc(setup.Differences(s, tuned), func(d setup.Difference) bool { return d.Key != policyOptionKey }) {
		return false
	}
	variants := func(s *setup.Setup) []route.Variant { return s.Cluster.Routing.Variants(s.Disaggregated()) }
	return slices.EqualFunc(variants(s), variants(tuned), func(a, b route.Variant) bool { return a.Equal(b.Untuned()) })
}
