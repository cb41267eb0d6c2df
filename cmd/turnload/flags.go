package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/setup"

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
			if flag.Hidden {
				return
			}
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

// addSetupFlags makes a flag of each field that a set-up's command takes, but for those left out.
func addSetupFlags(set *pflag.FlagSet, s *setup.Setup, leftOut ...string) {
	set.SortFlags = false
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(setup.Spell(name))
	})
	for _, field := range s.Command.Fields() {
		if slices.Contains(leftOut, field.Key) {
			continue
		}
		flag := set.VarPF(fieldFlag{s, field}, s.Command.Flag(field), "", field.Help)
		flag.Hidden = field.Hidden && s.Command != setup.Sim && s.Command != setup.Proxy
		if field.IsSwitch() {
			flag.NoOptDefVal = "true"
		}
		if flag.DefValue == "0s" {
			flag.DefValue = "" // pflag shows no other kind of zero
		}
		if field.Key == "policy" && s.Command != setup.Sim { // which has no proxy without one
			flag.DefValue = string(route.DefaultPolicy)
		}
		setHeading(flag, field.Heading())
	}
}

// A fieldFlag sets a field of a set-up.
type fieldFlag struct {
	setup *setup.Setup
	field *setup.Field
}

func (f fieldFlag) Set(text string) error { return f.setup.Set(f.field.Key, text) }
func (f fieldFlag) String() string        { return f.setup.Text(f.field) }
func (f fieldFlag) Type() string          { return f.field.ValueName() }
