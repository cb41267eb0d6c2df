package route

import (
	"slices"
	"strings"
)

// routerOption is the option by which one policy models several programs.
const routerOption = "router"

// A Variant is a policy with its options in one spelling, so that two that route alike are equal.
type Variant struct {
	Policy PolicyName `json:"policy"`
	// Options are those without their defaults, and always the router where there is a choice. Each is NAME=VALUE.
	Options []string `json:"policy_options"`
}

func (s side) variant() Variant {
	v := Variant{s.name, []string{}}
	for _, option := range s.options.list {
		if option.Value != option.Default || option.Name == routerOption {
			v.Options = append(v.Options, option.Name+"="+option.Value)
		}
	}
	return v
}

// Name returns the policy and its options as words.
func (v Variant) Name() string {
	return strings.Join(append([]string{string(v.Policy)}, v.Options...), " ")
}

// Equal reports whether two variants route alike.
func (v Variant) Equal(other Variant) bool { return v.Name() == other.Name() }

// Untuned returns the same policy and router with default options.
func (v Variant) Untuned() Variant {
	v.Options = slices.DeleteFunc(slices.Clone(v.Options), func(text string) bool { return !strings.HasPrefix(text, routerOption+"=") })
	return v
}

// OptionsFor returns the Options as --policy-option gives them to the workers of one role alone.
func (v Variant) OptionsFor(role Role) (texts []string) {
	for _, text := range v.Options {
		texts = append(texts, optionPrefix(role)+text)
	}
	return texts
}

func optionPrefix(role Role) string {
	if role == Colocated {
		return ""
	}
	return role.String() + "."
}

// Variants returns what chooses among a cluster's colocated workers, or among its prefill and then its decode workers.
func (c Config) Variants(disaggregated bool) (variants []Variant) {
	used, _ := c.sidesInUse(disaggregated) // the config is valid
	for _, s := range used {
		variants = append(variants, s.variant())
	}
	return variants
}

// OptionsInUse lists every option of a cluster's policies. In a disaggregated cluster each name begins with its side.
func (c Config) OptionsInUse(disaggregated bool) (all []Option) {
	used, _ := c.sidesInUse(disaggregated) // the config is valid
	for _, s := range used {
		for _, option := range s.options.list {
			option.Name = optionPrefix(s.options.role) + option.Name
			all = append(all, option)
		}
	}
	return all
}

// EveryVariant returns each policy for colocated or for prefill workers with its default options, once for each of its routers.
func EveryVariant(disaggregated bool) (variants []Variant) {
	for _, listed := range policies() {
		if !disaggregated && listed.disaggregatedOnly || disaggregated && listed.name == RoundRobin { // InTurn is the same
			continue
		}
		o := &options{config: DefaultConfig()}
		listed.build(o)
		i := slices.IndexFunc(o.list, func(option Option) bool { return option.Name == routerOption })
		if i < 0 {
			variants = append(variants, Variant{listed.name, []string{}})
			continue
		}
		for _, router := range o.list[i].Choices {
			variants = append(variants, Variant{listed.name, []string{routerOption + "=" + router}})
		}
	}
	return variants
}

// Using returns c with another variant for its colocated or its prefill workers. The decode workers keep theirs.
func (c Config) Using(v Variant, disaggregated bool) Config {
	if !disaggregated {
		c.Policy, c.Options = v.Policy, v.OptionsFor(Colocated)
		return c
	}
	decode := c.Variants(true)[1]
	c.PrefillRouting, c.Options = SideRouting(v.Policy), slices.Concat(v.OptionsFor(Prefill), decode.OptionsFor(Decode))
	return c
}

// IsModel reports whether the policy models a real router.
func (p PolicyName) IsModel() bool {
	build := p.listed().build
	if build == nil {
		return false
	}
	_, is := build(&options{config: DefaultConfig()}).(deployable)
	return is
}
