package sweep

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/setup"
)

const policyOptionKey = "policy-option"

// policyOptions reads the value of a policy-option key as NAME=VALUE. In a mapping, a null takes the option of that name away.
func (e entry) policyOptions() (options, removed []string, err error) {
	if e.value.Kind != yaml.MappingNode {
		options, err = e.scalars()
		return options, nil, err
	}
	for pair := range slices.Chunk(e.value.Content, 2) {
		switch name, value := pair[0].Value, resolved(pair[1]); {
		case value.Kind != yaml.ScalarNode:
			return nil, nil, fmt.Errorf("line %d: the option %s takes one value; give each value a cell of its own, and write one side's option as prefill.NAME or decode.NAME", pair[0].Line, name)
		case value.ShortTag() == "!!null":
			removed = append(removed, name)
		default:
			options = append(options, name+"="+value.Value)
		}
	}
	return options, removed, nil
}

// addPolicyOptions takes a cell's options, and those of the defaults that it neither replaces nor leaves behind with their policy.
func (c *Cell) addPolicyOptions(defaults, own []entry) (err error) {
	if usual := find(defaults, policyOptionKey); usual != nil {
		if c.inheritedOptions, _, err = usual.policyOptions(); err != nil {
			return err
		}
	}
	drop := func(matches func(name string) bool) {
		c.inheritedOptions = slices.DeleteFunc(c.inheritedOptions, func(text string) bool { return matches(route.OptionName(text)) })
	}
	for key, side := range map[string]string{"policy": "", "prefill-routing": "prefill.", "decode-routing": "decode."} {
		if usual, chosen := find(defaults, key), find(own, key); usual != nil && chosen != nil && flagKey(usual.value.Value) != flagKey(chosen.value.Value) {
			drop(func(name string) bool { return strings.HasPrefix(name, side) })
		}
	}
	e := find(own, policyOptionKey)
	if e == nil {
		return nil
	} else if e.value.ShortTag() == "!!null" {
		c.inheritedOptions = nil
	}
	var removed []string
	c.ownOptions, removed, err = e.policyOptions()
	for _, text := range slices.Concat(c.ownOptions, removed) {
		set := route.OptionName(text)
		drop(func(name string) bool { return name == set || name == "prefill."+set || name == "decode."+set })
	}
	return err
}

// setPolicyOptions gives a set-up the cell's own options, and those inherited ones that its policies take. It returns the others.
func (c *Cell) setPolicyOptions(s *setup.Setup) (leftOut []string) {
	routing := s.Cluster.Routing
	routing.Options = slices.Concat(c.inheritedOptions, c.ownOptions)
	unread := routing.UnreadOptions(s.Disaggregated() || s.IsGiven("prefill"))
	leftOut = slices.DeleteFunc(unread, func(text string) bool { return slices.Contains(c.ownOptions, text) })
	if options := slices.DeleteFunc(routing.Options, func(text string) bool { return slices.Contains(leftOut, text) }); len(options) > 0 {
		s.Cluster.Routing.Options = options
		s.Give(policyOptionKey)
		c.Servers.addFlag(policyOptionKey, options)
	}
	return leftOut
}

// checkDefaultOptions reports an option of the defaults that some cell left out and none has, which is likely a typo.
func (p *Plan) checkDefaultOptions(leftOut []string) error {
	for _, text := range leftOut {
		sameName := func(other string) bool { return route.OptionName(other) == route.OptionName(text) }
		if !slices.ContainsFunc(p.Cells, func(c Cell) bool {
			return c.spec.Cluster != nil && slices.ContainsFunc(c.spec.Cluster.Routing.Options, sameName)
		}) {
			return fmt.Errorf("%s: the defaults have the %s %s, which the policy of no cell takes", p.path, policyOptionKey, text)
		}
	}
	return nil
}
