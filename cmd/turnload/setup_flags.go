package main

import (
	"slices"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/setup"
)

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
		var value pflag.Value = fieldFlag{s, field}
		if field.IsList() {
			value = listFlag{fieldFlag{s, field}}
		}
		flag := set.VarPF(value, s.Command.Flag(field), "", field.Help)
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

// A listFlag may be repeated.
type listFlag struct{ fieldFlag }

func (f listFlag) GetSlice() []string { return f.setup.Values(f.field) }
