package setup

import (
	"slices"
	"strings"
)

// A Difference is a field in which some set-ups differ.
type Difference struct {
	*Field
	// Values has one for each set-up, which is empty where the field does not apply or is switched off by default.
	Values []string
}

// Differences returns the fields whose resolved values are not the same in all of
// some Public set-ups. It does not matter whether a value came from a flag, an engine
// profile or a default. A field that only some of them have counts only if it was given.
func Differences(setups ...*Setup) (differences []Difference) {
	for _, f := range table() {
		// The usual block follows from the policy, which is the difference to tell.
		if f.tag.Get("compare") == "no" || f.Key == "shadow-block-size" && !slices.ContainsFunc(setups, (*Setup).hasUnusualShadowBlock) {
			continue
		}
		if followsFrom(f, differences, setups) {
			continue
		}
		values, applied, given := make([]string, len(setups)), []string{}, false
		for i, s := range setups {
			if s.uses(f) {
				text := s.comparedText(f)
				applied, given = append(applied, text), given || text != "" && s.IsGiven(f.Key)
				// A limit or a count that was left at 0 is off, which "0" would not say.
				if s.IsGiven(f.Key) || text != "0" && text != "0s" {
					values[i] = text
				}
			}
		}
		if len(slices.Compact(applied)) > 1 || given && len(applied) < len(setups) {
			differences = append(differences, Difference{f, values})
		}
	}
	return differences
}

// followsFrom reports a cost that the set-ups all derive from their model, of which earlier differences tell enough.
func followsFrom(f *Field, earlier []Difference, setups []*Setup) bool {
	isCost := slices.Contains(append(speedKeys(), "kv-bytes-per-token", "transfer-rate", "kv-offloading-rate"), f.Key)
	stated := func(s *Setup) bool {
		return !s.IsGiven("model-config") || s.IsGiven(f.Key, "engine-profile")
	}
	return isCost && !slices.ContainsFunc(setups, stated) && slices.ContainsFunc(earlier, func(d Difference) bool {
		return slices.Contains(predictionKeys(), d.Key)
	})
}

// comparedText is the Text of a field, but the same for all spellings and orders of the policies' options.
func (s *Setup) comparedText(f *Field) string {
	if f.Key == "policy-option" {
		return strings.Join(s.Cluster.Routing.ChangedOptions(s.Disaggregated()), " ")
	}
	return s.Text(f)
}

// uses reports whether a field has a say in what the run does.
func (s *Setup) uses(f *Field) bool {
	switch {
	case !f.in(s).IsValid(), f.Key == "scrape" && s.BuiltIn(): // a run adds its simulator's pages, at new ports
		return false
	case f.tag.Get("compare") == "given", f.has("found") && s.BuiltIn(): // the simulator's own fields tell those
		return s.IsGiven(f.Key)
	case slices.Contains(disaggregatedOnly(), f.Key):
		return s.Disaggregated()
	case f.Key == "policy", f.Key == "workers":
		return !s.Disaggregated()
	}
	return true
}

// ChangesSince returns the keys of the fields in which a resolved set-up differs
// from the stored one of an earlier run, but for what that run learnt from its server.
func (s Setup) ChangesSince(earlier Setup) (keys []string) {
	now := s.Public()
	for _, f := range table() {
		// A value such as --model '' also leaves it to the server.
		if f.has("found") && (!earlier.IsGiven(f.Key) || now.IsGiven(f.Key) && f.in(&now).IsZero()) {
			f.in(&earlier).SetZero()
		}
	}
	for _, difference := range Differences(&earlier, &now) {
		keys = append(keys, difference.Key)
	}
	return keys
}
