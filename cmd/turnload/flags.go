package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// longestTime bounds every duration that a flag takes.
const longestTime = 365 * 24 * time.Hour

// inRange checks a flag that was given. NaN is in no range.
func inRange[T int | float64 | time.Duration](set *pflag.FlagSet, name string, value, least, most T) error {
	if !set.Changed(name) || (least <= value && value <= most) {
		return nil
	}
	return fmt.Errorf("--%s must be from %v to %v, not %v", name, least, most, value)
}

// notEmpty refuses flags that were given an empty value, as by an unset shell
// variable. Taken as absent, an empty --endpoint would measure the simulator.
func notEmpty(set *pflag.FlagSet, names ...string) error {
	var errs []error
	for _, name := range names {
		if set.Changed(name) && slices.ContainsFunc(valuesOf(set.Lookup(name)), func(v string) bool { return strings.TrimSpace(v) == "" }) {
			errs = append(errs, fmt.Errorf("--%s is empty", name))
		}
	}
	return errors.Join(errs...)
}

// valuesOf returns a flag's value, or each value of one that is repeatable.
func valuesOf(flag *pflag.Flag) []string {
	if list, ok := flag.Value.(pflag.SliceValue); ok {
		return list.GetSlice()
	}
	return []string{flag.Value.String()}
}

const headingKey = "heading"

// underHeading files the flags that register adds under a heading of the help.
func underHeading(set *pflag.FlagSet, heading string, register func(*pflag.FlagSet)) {
	set.SortFlags = false
	register(set)
	set.VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations[headingKey] == nil {
			_ = set.SetAnnotation(flag.Name, headingKey, []string{heading}) // the flag exists
		}
	})
}

// showHeadings makes a command's help list its flags under their headings.
func showHeadings(cmd *cobra.Command) {
	cmd.SetUsageFunc(func(cmd *cobra.Command) error {
		var headings []string
		groups := make(map[string]*pflag.FlagSet)
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			heading := "Other"
			if named := flag.Annotations[headingKey]; named != nil {
				heading = named[0]
			}
			if groups[heading] == nil {
				headings, groups[heading] = append(headings, heading), pflag.NewFlagSet(heading, pflag.ContinueOnError)
				groups[heading].SortFlags = false
			}
			groups[heading].AddFlag(flag)
		})
		text := fmt.Sprintf("Usage:\n  %s\n\nExamples:\n%s\n", cmd.UseLine(), cmd.Example)
		for _, heading := range headings {
			text += fmt.Sprintf("\n%s:\n%s", heading, groups[heading].FlagUsages())
		}
		_, err := fmt.Fprint(cmd.OutOrStderr(), text)
		return err
	})
}
