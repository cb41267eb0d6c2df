package main

import (
	"errors"
	"fmt"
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

// checkOut refuses an empty --out, as an unset shell variable gives it.
func checkOut(set *pflag.FlagSet) error {
	if out := set.Lookup("out"); out.Changed && strings.TrimSpace(out.Value.String()) == "" {
		return errors.New("--out is empty")
	}
	return nil
}

const headingKey = "heading"

// setHeading files a flag under a heading of the help.
func setHeading(flag *pflag.Flag, heading string) {
	flag.Annotations = map[string][]string{headingKey: {heading}}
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
