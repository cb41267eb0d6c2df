package route

import (
	"fmt"
	"slices"
	"strings"
)

// deployment returns an EndpointPickerConfig. One picker serves both sides of
// a disaggregated cluster, so if both are llm-d's, the prefill side's has it all.
func (p *llmDProfile) deployment() string {
	profiles := map[Role]*llmDProfile{p.options.role: p}
	if p.options.role != Colocated {
		for role, side := range p.options.config.sides(p.options.given) {
			if other, ok := side.policy.(*llmD); ok && Role(role) != Colocated {
				profiles[Role(role)] = &other.llmDProfile
			}
		}
	}
	if p.options.role == Decode && profiles[Prefill] != nil {
		return ""
	}
	var c pickerConfig
	c.head += fmt.Sprintf("# epp --config-file THIS --refresh-metrics-interval %v\n", p.refreshInterval)
	if decode := profiles[Decode]; decode != nil && !p.sharesPluginsWith(decode) {
		c.head += "# Both sides share one index, detector and interval. These are the prefill side's; the decode side's differ.\n"
	}
	c.addSharedPlugins(p)
	if p.options.role == Colocated {
		c.addProfile("default", "", p)
		return c.String()
	}
	c.addPlugin("", "always-disagg-pd-decider")
	c.addPlugin("", "disagg-profile-handler", "deciders: {prefill: always-disagg-pd-decider}")
	for _, role := range []Role{Prefill, Decode} {
		c.addProfile(role.String(), role.String()+"-", profiles[role])
	}
	return c.String()
}

func (p *llmDProfile) sharesPluginsWith(other *llmDProfile) bool {
	return p.limits == other.limits && p.refreshInterval == other.refreshInterval && (p.llmDIndex == other.llmDIndex || other.weights[prefixScorer] == 0)
}

// A pickerConfig is the YAML of an EndpointPickerConfig while it is written.
type pickerConfig struct {
	head, plugins, dataLayer, profiles string
	// indexReference tells a plugin that reads the index which one, unless that is the usual.
	indexReference []string
}

func (c *pickerConfig) String() string {
	return c.head + "apiVersion: llm-d.ai/v1\nkind: EndpointPickerConfig\nplugins:\n" + c.plugins + c.dataLayer +
		"schedulingProfiles:\n" + strings.TrimSuffix(c.profiles, "\n")
}

func (c *pickerConfig) addPlugin(namePrefix, kind string, parameters ...string) {
	c.plugins += fmt.Sprintf("- type: %s\n", kind)
	if namePrefix != "" {
		c.plugins += fmt.Sprintf("  name: %s\n", namePrefix+kind)
	}
	if len(parameters) > 0 {
		c.plugins += fmt.Sprintf("  parameters:\n    %s\n", strings.Join(parameters, "\n    "))
	}
}

func (c *pickerConfig) addSharedPlugins(p *llmDProfile) {
	if p.precise {
		c.indexReference = []string{"prefixMatchInfoProducerName: " + preciseProducer}
		c.addPlugin("", "token-producer", "modelName: MODEL", "vllm: {url: URL} # of a vLLM that renders prompts")
		c.addPlugin("", "endpoint-notification-source")
		c.addPlugin("", preciseProducer, fmt.Sprintf("tokenProcessorConfig: {blockSizeTokens: %d}", p.blockTokens),
			fmt.Sprintf("indexerConfig: {kvCacheBackendConfigs: [{name: gpu, weight: %v}, {name: cpu, weight: %v}]}", p.gpuWeight, p.cpuWeight))
		c.dataLayer += fmt.Sprintf("dataLayer:\n  sources:\n  - pluginRef: endpoint-notification-source\n    extractors: [{pluginRef: %s}]\n", preciseProducer)
	} else {
		c.addPlugin("", approximateProducer, p.parametersOf(approximateProducer)...)
	}
	if p.countsInFlight {
		c.addPlugin("", inFlightProducer, c.indexReference...)
	}
	c.addPlugin("", utilizationDetector, p.parametersOf(utilizationDetector)...)
}

// addProfile takes nil for a side that has another router's policy.
func (c *pickerConfig) addProfile(name, namePrefix string, p *llmDProfile) {
	c.profiles += fmt.Sprintf("- name: %s\n  plugins:\n", name)
	if namePrefix != "" {
		c.addPlugin("", name+"-filter")
		c.profiles += fmt.Sprintf("  - pluginRef: %s-filter\n", name)
	}
	if p == nil {
		c.profiles += "  # This side's policy is not llm-d's. Without a scorer, it chooses at random.\n"
		return
	}
	if parameters := p.parametersOf(affinityFilter); parameters != nil {
		c.addPlugin(namePrefix, affinityFilter, slices.Concat(parameters, c.indexReference)...)
		c.profiles += fmt.Sprintf("  - pluginRef: %s\n", namePrefix+affinityFilter)
	}
	for scorer := range llmDScorers {
		if p.weights[scorer] == 0 {
			continue
		}
		parameters := p.parametersOf(scorer.String())
		if scorer == prefixScorer {
			parameters = append(parameters, c.indexReference...)
		}
		c.addPlugin(namePrefix, scorer.String(), parameters...)
		c.profiles += fmt.Sprintf("  - pluginRef: %s%s\n    weight: %s\n", namePrefix, scorer, spell(p.weights[scorer]))
	}
}

func (p *llmDProfile) parametersOf(kind string) (lines []string) {
	for _, option := range p.parameters[kind] {
		lines = append(lines, option.Name+": "+option.Value)
	}
	return lines
}
