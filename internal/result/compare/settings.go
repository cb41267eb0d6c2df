package compare

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/setup"
)

const policyOptionKey = "policy-option"

// A Setting is one in which the cells differ.
type Setting struct {
	Name string `json:"name"`
	// Values has one for each cell, which is empty where the setting is off or does not apply.
	Values []string `json:"values"`
}

// differing compares the set-ups, and the servers that a sweep started, of the first run of each side that has one.
func differing(sides []Side) []Setting {
	var cells []int
	var setups []*setup.Setup
	byName := make(map[string][]string)
	put := func(name string, cell int, value string) {
		if byName[name] == nil {
			byName[name] = make([]string, len(sides))
		}
		byName[name][cell] = value
	}
	for i, side := range sides {
		if len(side.Runs) == 0 {
			continue
		}
		cells, setups = append(cells, i), append(setups, &side.Runs[0].Setup)
		servers := side.Runs[0].Servers().Fingerprints()
		put("serve", i, strings.Join(servers.Commands, "; "))
		for _, variable := range servers.Env {
			name, value, _ := strings.Cut(variable, "=")
			put(name, i, value)
		}
	}
	for name, values := range changedOptions(setups) {
		for i, value := range values {
			put("--"+policyOptionKey+" "+name, cells[i], value)
		}
	}
	maps.DeleteFunc(byName, func(_ string, values []string) bool {
		return !slices.ContainsFunc(cells, func(i int) bool { return values[i] != values[cells[0]] })
	})
	for _, difference := range setup.Differences(setups...) {
		if difference.Key == policyOptionKey {
			continue
		}
		// These two are mostly found and not given, so they are not named as flags.
		name := cmp.Or(map[string]string{"model": "model", "server": "dialect"}[difference.Key], "--"+difference.Key)
		for i, value := range difference.Values {
			put(name, cells[i], value)
		}
	}
	settings := []Setting{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		settings = append(settings, Setting{name, byName[name]})
	}
	return settings
}

// changedOptions returns each set-up's value for the policies' options that any of them has changed from the default.
func changedOptions(setups []*setup.Setup) map[string][]string {
	values, changed := make(map[string][]string), make(map[string]bool)
	for i, s := range setups {
		if s.Cluster == nil {
			continue
		}
		for _, option := range s.Cluster.Routing.OptionsInUse(s.Disaggregated()) {
			if values[option.Name] == nil {
				values[option.Name] = make([]string, len(setups))
			}
			values[option.Name][i], changed[option.Name] = option.Value, changed[option.Name] || option.Value != option.Default
		}
	}
	maps.DeleteFunc(values, func(name string, _ []string) bool { return !changed[name] })
	return values
}
