package main

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/client"
)

// repeatable annotates a flag whose uses add up, where its type does not tell.
const repeatable = "repeatable"

// checkRepeats notes each single flag that was given more than once, and so
// keeps its last value. Two models are refused: other tools would mix them.
func checkRepeats(cmd *cobra.Command, args []string) error {
	again := pflag.NewFlagSet(cmd.Name(), pflag.ContinueOnError)
	again.SetNormalizeFunc(cmd.Flags().GetNormalizeFunc())
	again.AddFlagSet(cmd.Flags())
	given := make(map[*pflag.Flag][]string)
	_ = again.ParseAll(args, func(flag *pflag.Flag, value string) error { // cobra has parsed them once
		given[flag] = append(given[flag], value)
		return nil
	})
	var err error
	again.VisitAll(func(flag *pflag.Flag) {
		_, isList := flag.Value.(pflag.SliceValue)
		_, addsUp := flag.Annotations[repeatable]
		setting, isSetting := flag.Value.(fieldFlag)
		switch values := given[flag]; {
		case len(values) < 2 || isList || addsUp || isSetting && setting.field.IsList() || strings.HasPrefix(flag.Value.Type(), "stringTo"):
		case flag.Name == "model" && len(slices.Compact(values)) > 1:
			err = errors.New("--model names more than one model, and a run sends to one; make a run for each")
		default:
			fmt.Fprintf(cmd.ErrOrStderr(), "note: --%s was given %d times, and its last value counts\n", flag.Name, len(values))
		}
	})
	return err
}

// argumentSecrets returns what hides the keys and passwords among the arguments.
// An error may quote any argument, above all one that is misspelt or misplaced.
func argumentSecrets(args []string) client.Secrets {
	keyFlag := regexp.MustCompile(`(?i)^-+(api[-_]?key|key|token|password)$`)
	headerFlag := regexp.MustCompile(`(?i)^-+(h|headers?)$`)
	var config client.Config
	for i, arg := range args {
		config.Redact = slices.Concat(config.Redact, urlSecrets(arg), client.SecretsIn(arg))
		name, value, joined := strings.Cut(arg, "=")
		rest := args[i+1:]
		if !joined && len(rest) > 0 {
			value, rest = rest[0], rest[1:]
		}
		switch {
		case keyFlag.MatchString(name):
			config.Redact = append(config.Redact, value)
		case headerFlag.MatchString(name):
			config.Headers = append(config.Headers, value)
		default:
			continue
		}
		// Without quotes, a value falls apart at its spaces.
		if value == "" || strings.HasSuffix(value, ":") || strings.HasSuffix(strings.ToLower(value), "bearer") {
			for ; len(rest) > 0 && !strings.HasPrefix(rest[0], "-"); rest = rest[1:] {
				config.Redact = append(config.Redact, rest[0])
			}
		}
	}
	return config.Secrets()
}

// urlSecrets returns the credentials and the query of what looks like a URL, valid or not.
func urlSecrets(arg string) (secrets []string) {
	for _, pattern := range []string{`://(.+)@`, `^[^/@]*:([^/]+)@`, `\?(.+=.+)`} {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(arg); match != nil {
			decoded, _ := url.PathUnescape(match[1]) // empty if it is not escaped well
			secrets = append(secrets, match[1], decoded)
		}
	}
	return secrets
}
