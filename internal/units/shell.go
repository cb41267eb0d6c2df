package units

import (
	"regexp"
	"slices"
	"strings"
)

// ShellLine quotes words for a POSIX shell.
func ShellLine(words []string) string {
	safe := regexp.MustCompile(`^[\w@%+=:,./-]+$`)
	quoted := slices.Clone(words)
	for i, word := range words {
		if !safe.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
