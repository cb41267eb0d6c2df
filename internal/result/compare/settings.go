package compare

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A Setting is one in which the cells differ.
type Setting struct {
	Name string `json:"name"`
	// Values has one for each cell, which is empty where the cell does not set it.
	Values []string `json:"values"`
}

// settingsOf returns by name what a run was given, and what it found its server to be.
func settingsOf(run *Run) map[string]string {
	settings := map[string]string{"model": run.Settings.Model, "dialect": run.Settings.Server}
	servers := run.Servers().Fingerprints()
	settings["serve"] = strings.Join(servers.Commands, "; ")
	for _, word := range slices.Concat(run.CommandLine, servers.Env) {
		name, value, isSetting := strings.Cut(word, "=")
		if isSetting && !slices.Contains([]string{"--seed", "--salt", "--model", "--server"}, name) {
			settings[name] = strings.TrimSpace(settings[name] + " " + value)
		}
	}
	// A default is the same setting as its value given.
	if c := run.Settings.Cluster; c != nil && c.Disaggregated() {
		settings["--prefill-routing"] = string(c.Routing.PrefillRouting)
	} else if c != nil {
		settings["--policy"] = string(c.Routing.Policy)
		if c.Simulator != nil {
			settings["--workers"] = strconv.Itoa(c.Workers)
		}
	}
	return settings
}

// differing goes by the first run of each side that has one.
func differing(sides []Side) []Setting {
	values := make(map[string][]string)
	for i, side := range sides {
		if len(side.Runs) == 0 {
			continue
		}
		for name, value := range settingsOf(side.Runs[0]) {
			if values[name] == nil {
				values[name] = make([]string, len(sides))
			}
			values[name][i] = value
		}
	}
	settings := []Setting{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		distinct := make(map[string]bool)
		for i, value := range values[name] {
			if len(sides[i].Runs) > 0 {
				distinct[value] = true
			}
		}
		if len(distinct) > 1 {
			settings = append(settings, Setting{name, values[name]})
		}
	}
	return settings
}
