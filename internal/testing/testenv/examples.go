package testenv

import (
	"regexp"
	"strings"
)

// Examples returns the code blocks of a page of the docs: those for a shell in
// their order, and those of YAML by the name in their first line.
func Examples(page string) (commands []string, files map[string]string) {
	files = make(map[string]string)
	for _, block := range regexp.MustCompile("(?s)```(sh|yaml)\n(.*?)\n```").FindAllStringSubmatch(page, -1) {
		language, text := block[1], block[2]
		if language == "sh" {
			commands = append(commands, text)
			continue
		}
		firstLine, _, _ := strings.Cut(text, "\n")
		files[strings.TrimPrefix(firstLine, "# ")] = text
	}
	return commands, files
}
