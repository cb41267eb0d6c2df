package workload

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/units"
)

// A Class says what a request is for.
type Class uint8

// The classes.
const (
	Main Class = iota
	Subagent
	// SideCall is a request that an agent makes beside its conversation, such as for a title.
	SideCall
)

func (c Class) String() string { return [...]string{"main", "subagent", "side_call"}[c] }

// A Model counts a trace's Models from 1. It is 0 for a request that names none.
type Model int32

// ModelName returns the name that a model was recorded with, or "".
func (t *Trace) ModelName(model Model) string {
	if model == 0 {
		return ""
	}
	return t.Models[model-1]
}

// A ModelLoad is the part of a trace that went to one model.
type ModelLoad struct {
	Model    Model
	Name     string
	Requests int
	Input    int64
}

// ModelLoads returns the models that have requests, the one with the most input first.
func (t *Trace) ModelLoads() []ModelLoad {
	loads := make([]ModelLoad, len(t.Models))
	for turn := range t.AllTurns() {
		if turn.Model != 0 {
			load := &loads[turn.Model-1]
			*load = ModelLoad{turn.Model, t.ModelName(turn.Model), load.Requests + 1, load.Input + int64(t.Input(turn))}
		}
	}
	loads = slices.DeleteFunc(loads, func(load ModelLoad) bool { return load.Requests == 0 })
	slices.SortStableFunc(loads, func(a, b ModelLoad) int { return cmp.Compare(b.Input, a.Input) })
	return loads
}

// ModelLabels returns what can stand for Models where no name may: model1 for the one with the most input, and so on.
func (t *Trace) ModelLabels() []string {
	labels := make([]string, len(t.Models))
	for i, load := range t.ModelLoads() {
		labels[load.Model-1] = "model" + strconv.Itoa(i+1)
	}
	return labels
}

// DescribeModels lists the first few models, each with its share of the input.
func (t *Trace) DescribeModels() string {
	const listed = 6
	loads, input := t.ModelLoads(), t.Totals().Input
	var parts []string
	for _, load := range loads[:min(listed, len(loads))] {
		parts = append(parts, fmt.Sprintf("%.80q %s", load.Name, units.Percent(float64(load.Input)/float64(input))))
	}
	if len(loads) > listed {
		parts = append(parts, units.Count(len(loads)-listed)+" more")
	}
	return strings.Join(parts, ", ")
}

// MatchModels reports for each Model, 0 included, whether its name matches a glob. That has * and ?, and any letter case.
func (t *Trace) MatchModels(glob string) ([]bool, error) {
	// Unlike in a path, * matches the slash in a model's name.
	wild := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(strings.TrimSpace(glob)))
	pattern, err := regexp.Compile("(?is)^" + wild + "$")
	if err != nil {
		return nil, err
	}
	matches := make([]bool, 1+len(t.Models))
	for i, name := range t.Models {
		matches[i+1] = name != "" && pattern.MatchString(name)
	}
	switch {
	case len(t.Models) == 0:
		return nil, fmt.Errorf("%s names no models", t.Name)
	case !slices.Contains(matches, true):
		return nil, fmt.Errorf("%.80q matches no model of %s, whose input went to %s", glob, t.Name, t.DescribeModels())
	}
	return matches, nil
}

// WantedModels is MatchModels for any of the globs of --only-model.
func (t *Trace) WantedModels(globs []string) ([]bool, error) {
	wanted := make([]bool, 1+len(t.Models))
	for _, glob := range globs {
		matches, err := t.MatchModels(glob)
		if err != nil {
			return nil, fmt.Errorf("--only-model: %w", err)
		}
		for model := range matches {
			wanted[model] = wanted[model] || matches[model]
		}
	}
	return wanted, nil
}

// OnlyModels returns the trace with the requests whose model matches one of some globs, each at its recorded time.
// What the others took becomes a wait. Without globs it returns the trace itself, which must not have been edited.
func (t *Trace) OnlyModels(globs []string) (*Trace, error) {
	if len(globs) == 0 {
		return t, nil
	}
	wanted, err := t.WantedModels(globs)
	if err != nil {
		return nil, err
	}
	part := *t
	part.Sessions, part.ProviderHitRatio = nil, nil
	for _, top := range t.Sessions {
		for _, kept := range top.only(wanted) {
			// A subagent that has lost its parent is not what its person waits for.
			kept.Person, kept.TasksUnknown, kept.Async = top.Person, top.TasksUnknown || kept.Number != top.Number, false
			part.Sessions = append(part.Sessions, kept)
		}
	}
	if len(part.Sessions) == 0 {
		return nil, fmt.Errorf("--only-model leaves no request of %s", t.Name)
	}
	part.cloneNodes()
	part.moveOrigin(part.rebuild())
	before, after := t.Totals(), part.Totals()
	part.Notes = append(slices.Clone(t.Notes), fmt.Sprintf("only %s of %s, with %s of the input, in %s of what were %s",
		units.Count(after.Requests), units.Counted(before.Requests, "request"), units.Percent(float64(after.Input)/float64(before.Input)),
		units.Counted(after.Sessions, "session"), units.Count(before.Sessions)))
	return &part, nil
}

// only returns a copy of the session with the turns of some models. If it has none, it returns what is left of its subagents.
func (s *Session) only(wanted []bool) []*Session {
	kept := *s
	kept.Turns, kept.Children = nil, nil
	for _, child := range s.Children {
		kept.Children = append(kept.Children, child.only(wanted)...)
	}
	// heirs holds for each turn its new index or, if it is left out, that of the nearest turn that it follows from.
	heirs, startsTask := make([]int, len(s.Turns)), false
	for i, turn := range s.Turns {
		if turn.Parent != None {
			turn.Parent = heirs[turn.Parent]
		}
		heirs[i], startsTask = turn.Parent, startsTask || turn.StartsTask
		if !wanted[turn.Model] {
			continue
		}
		if i > 0 && !wanted[s.Turns[i-1].Model] && !s.Trace.Untimed {
			turn.Think = Unknown
		}
		heirs[i], turn.StartsTask, startsTask = len(kept.Turns), startsTask, false
		kept.Turns = append(kept.Turns, turn)
	}
	if len(kept.Turns) == 0 {
		return kept.Children
	}
	return []*Session{&kept}
}
