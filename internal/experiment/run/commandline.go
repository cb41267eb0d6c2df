package run

import (
	"slices"
	"strings"
)

// WithFlag returns a copy of a command line that ends in --name=value, and has that flag nowhere else.
func WithFlag(words []string, name, value string) []string {
	prefix := "--" + name + "="
	others := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return strings.HasPrefix(word, prefix) })
	return append(others, prefix+value)
}
