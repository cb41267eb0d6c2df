package route

import (
	"slices"
	"strings"
)

// RouterFlags returns nil if no policy in use models a real router.
func (c Config) RouterFlags(disaggregated bool) (flags []string, deployable bool) {
	for _, deployment := range c.Deployments(disaggregated) {
		flags = append(flags, deployment.Text)
	}
	if flags = slices.Compact(flags); !disaggregated || flags == nil {
		return flags, true
	}
	sides := c.Variants(true)
	prefill, decode := sides[0].Policy, sides[1].Policy
	inTurn := func(p PolicyName) bool { return p == InTurn || p == RoundRobin }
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
		return []string{flags[0] + decodeFlag + string(RoundRobin)}, true
	case inTurn(prefill) && strings.Contains(flags[0], decodeFlag):
		return []string{flags[0] + prefillFlag + string(RoundRobin)}, true
	}
	return flags, prefill.IsModel() && decode.IsModel()
}
