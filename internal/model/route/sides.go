package route

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A side is the policy of one role, built with its options.
type side struct {
	listedPolicy
	policy  policy
	options *options
}

// sides builds the policy of each role. A role without a known one has the zero value.
func (c Config) sides(given []*givenOption) (sides [roles]side) {
	for role, name := range [roles]PolicyName{Colocated: c.Policy, Prefill: PolicyName(c.PrefillRouting), Decode: PolicyName(c.DecodeRouting)} {
		if listed := name.listed(); listed.build != nil {
			o := &options{config: c, role: Role(role), given: given}
			sides[role] = side{listed, listed.build(o), o}
		}
	}
	return sides
}

// sidesInUse builds the policies of a colocated or a disaggregated cluster, and checks the options against them.
func (c Config) sidesInUse(disaggregated bool) (used []side, err error) {
	given, err := parseOptions(c.Options)
	if c = c.Resolved(); disaggregated {
		c.Policy = ""
	} else {
		c.PrefillRouting, c.DecodeRouting = "", ""
	}
	var offers []string
	for _, s := range c.sides(given) {
		if s.policy != nil {
			used, offers, err = append(used, s), append(offers, s.offer()), cmp.Or(err, s.options.err)
		}
	}
	if i := slices.IndexFunc(given, func(g *givenOption) bool { return !g.isRead }); i >= 0 && err == nil {
		if given[i].side != "" && !disaggregated {
			return used, fmt.Errorf("--policy-option %s is for one side of a disaggregated cluster", given[i].text)
		}
		err = errors.New("--policy-option " + given[i].text + " does not apply: " + strings.Join(slices.Compact(offers), "; "))
	}
	return used, err
}

func (s side) offer() string {
	var names []string
	for _, option := range s.options.list {
		names = append(names, option.Name)
	}
	return fmt.Sprintf("%s takes %s", s.name, cmp.Or(strings.Join(names, ", "), "none"))
}

// CheckOptions reports an option that is malformed, or that no policy of such a cluster takes.
func (c Config) CheckOptions(disaggregated bool) error {
	_, err := c.sidesInUse(disaggregated)
	return err
}

// ChangedOptions returns the options in use that do not have their defaults, as --policy-option would set them.
func (c Config) ChangedOptions(disaggregated bool) (texts []string) {
	used, err := c.sidesInUse(disaggregated)
	if err != nil {
		return c.Options // as a later release has stored them
	}
	for _, s := range used {
		for _, option := range s.options.changed() {
			texts = append(texts, optionPrefix(s.options.role)+option.Name+"="+option.Value)
		}
	}
	return texts
}

// UnreadOptions returns those of the Options that no policy of such a cluster takes.
func (c Config) UnreadOptions(disaggregated bool) (texts []string) {
	used, _ := c.sidesInUse(disaggregated) // CheckOptions reports the faults
	if len(used) == 0 {
		return nil
	}
	for _, g := range used[0].options.given {
		if !g.isRead {
			texts = append(texts, g.text)
		}
	}
	return texts
}

// ReadsCache reports whether a policy in use looks at the shadow cache.
func (c Config) ReadsCache(disaggregated bool) bool {
	if disaggregated {
		return PolicyName(c.PrefillRouting).ReadsCache() || PolicyName(c.DecodeRouting).ReadsCache()
	}
	return cmp.Or(c.Policy, DefaultPolicy).ReadsCache()
}

// Scatters reports whether a session's prompts go to any worker, whichever has computed the ones before.
func (c Config) Scatters(disaggregated bool) bool {
	if disaggregated {
		return PolicyName(c.PrefillRouting).listed().scatters
	}
	return cmp.Or(c.Policy, DefaultPolicy).listed().scatters
}

// A deployable is a policy that models a real router.
type deployable interface {
	// deployment returns that router's own command line or configuration, with the policy's options.
	// It is empty if the other side's covers this one too.
	deployment() string
}

// A Deployment says how to make a real router choose among the workers of one role as its model does.
type Deployment struct {
	Policy PolicyName
	Role   Role
	Text   string
}

// Deployments returns one for each policy in use that models a real router.
func (c Config) Deployments(disaggregated bool) (deployments []Deployment) {
	used, _ := c.sidesInUse(disaggregated) // the config is valid
	for _, s := range used {
		if model, ok := s.policy.(deployable); ok {
			if text := model.deployment(); text != "" {
				deployments = append(deployments, Deployment{s.name, s.options.role, text})
			}
		}
	}
	return deployments
}

// Options lists the policy's options for colocated workers, given some as NAME=VALUE on which the others may depend.
func (p PolicyName) Options(given ...string) []Option {
	config := DefaultConfig()
	config.Policy, config.Options = p, given
	used, _ := config.sidesInUse(false)
	return used[0].options.list
}
