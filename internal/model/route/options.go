package route

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An Option is a setting of a policy. It has the name and the default that the real router gives it.
type Option struct {
	Name, Help string
	// Value is as a user would write it, and is the Default unless the option was given.
	Value, Default string
	// Choices are the words that it may be, if it takes no others.
	Choices []string
}

// A givenOption is one use of --policy-option.
type givenOption struct {
	text, side, name, value string
	isRead                  bool
}

// parseOptions reads [SIDE.]NAME=VALUE. Names that differ only in letter case, or in - for _, are the same.
func parseOptions(texts []string) (given []*givenOption, err error) {
	for _, text := range texts {
		name, value, hasValue := strings.Cut(text, "=")
		g := &givenOption{text: text, name: OptionName(text), value: strings.TrimSpace(value)}
		if side, rest, _ := strings.Cut(g.name, "."); side == Prefill.String() || side == Decode.String() {
			g.side, g.name = side, rest
		}
		switch {
		case !hasValue || g.name == "":
			return nil, fmt.Errorf("--policy-option %q is not NAME=VALUE", text)
		case slices.ContainsFunc(given, func(other *givenOption) bool { return other.side == g.side && other.name == g.name }):
			return nil, fmt.Errorf("--policy-option sets %s twice", strings.TrimSpace(name))
		}
		given = append(given, g)
	}
	return given, nil
}

// OptionName returns the [SIDE.]NAME of an option's text, in one spelling.
func OptionName(text string) string {
	name, _, _ := strings.Cut(text, "=")
	return plainName(name)
}

func plainName(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimLeft(strings.TrimSpace(name), "-")), "-", "_")
}

// options are what a policy is built from. It asks for each of its options in turn,
// so a default may depend on an earlier option. What it has asked for is its list.
type options struct {
	config Config
	role   Role
	given  []*givenOption

	list []Option
	err  error
}

// read returns an option's value: that given for the policy's side, else that for any side, else the usual one.
func read[T any](o *options, name string, usual T, help, wanted string, parse func(string) (T, bool)) T {
	value := usual
	for _, side := range []string{"", o.role.String()} {
		for _, g := range o.given {
			if g.side != side || g.name != plainName(name) {
				continue
			}
			g.isRead = true
			if parsed, ok := parse(g.value); ok {
				value = parsed
			} else {
				o.refuse("%s must be %s, not %q", name, wanted, g.value)
			}
		}
	}
	o.list = append(o.list, Option{Name: name, Help: help, Value: spell(value), Default: spell(usual)})
	return value
}

func spell[T any](value T) string {
	if number, ok := any(value).(float64); ok {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

// isGiven reports whether an option was given for the policy's side, or for any.
func (o *options) isGiven(name string) bool {
	return slices.ContainsFunc(o.given, func(g *givenOption) bool { return g.name == name && (g.side == "" || g.side == o.role.String()) })
}

// alias lets an option that is yet to be read be given by another name.
func (o *options) alias(name, other string) {
	for _, g := range o.given {
		if g.name != plainName(other) || g.name == name {
			continue
		}
		if slices.ContainsFunc(o.given, func(twin *givenOption) bool { return twin.side == g.side && twin.name == name }) {
			o.refuse("sets %s twice", name)
		}
		g.name = name
	}
}

// refuse reports a given option that the policy cannot follow.
func (o *options) refuse(format string, args ...any) {
	o.err = errors.Join(o.err, fmt.Errorf("--policy-option "+format, args...))
}

func (o *options) number(name string, usual, least, most float64, help string) float64 {
	return read(o, name, usual, help, "a number from "+spell(least)+" to "+spell(most), func(text string) (float64, bool) {
		value, err := strconv.ParseFloat(text, 64)
		return value, err == nil && least <= value && value <= most
	})
}

func (o *options) count(name string, usual, least, most int, help string) int {
	return read(o, name, usual, help, fmt.Sprintf("a whole number from %d to %d", least, most), func(text string) (int, bool) {
		value, err := strconv.Atoi(text)
		return value, err == nil && least <= value && value <= most
	})
}

func (o *options) flag(name string, usual bool, help string) bool {
	return read(o, name, usual, help, "true or false", func(text string) (bool, bool) {
		value, err := strconv.ParseBool(text)
		return value, err == nil
	})
}

// duration also takes a plain number of seconds, as the real routers' flags do, unless its default is a fraction of one.
func (o *options) duration(name string, usual, least, most time.Duration, help string) time.Duration {
	return read(o, name, usual, help, fmt.Sprintf("a duration from %v to %v", least, most), func(text string) (time.Duration, bool) {
		if _, err := strconv.ParseFloat(text, 64); err == nil && usual%time.Second == 0 {
			text += "s"
		}
		value, err := time.ParseDuration(text)
		return value, err == nil && least <= value && value <= most
	})
}

// choice has the first of the choices as its default.
func (o *options) choice(name string, choices []string, help string) string {
	wanted := "one of " + strings.Join(choices, ", ")
	chosen := read(o, name, choices[0], help+": "+wanted, wanted, func(text string) (string, bool) {
		i := slices.IndexFunc(choices, func(choice string) bool { return plainName(choice) == plainName(text) })
		return choices[max(i, 0)], i >= 0
	})
	o.list[len(o.list)-1].Choices = choices
	return chosen
}

// changed returns the options that were read so far and do not have their defaults.
func (o *options) changed() []Option {
	return slices.DeleteFunc(slices.Clone(o.list), func(option Option) bool { return option.Value == option.Default })
}
