package main

import (
	"encoding/json"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
)

// printJSON writes the result of a command that was given --json.
func printJSON[T any](w io.Writer, result T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// A plainWriter escapes control characters, so that a file's name or a server's
// words cannot command the terminal. It is a run.Terminal.
type plainWriter struct{ w io.Writer }

func (p plainWriter) Write(text []byte) (int, error) {
	var plain strings.Builder
	for _, r := range string(text) {
		if unicode.IsGraphic(r) || r == '\n' || r == '\t' {
			plain.WriteRune(r)
		} else {
			plain.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	if _, err := io.WriteString(p.w, plain.String()); err != nil {
		return 0, err
	}
	return len(text), nil
}

func (p plainWriter) File() *os.File {
	file, _ := p.w.(*os.File)
	return file
}

// printResult prints a result with printText or, for --json, as it is.
func printResult[T any](cmd *cobra.Command, asJSON bool, result T, printText func(io.Writer, T) error) error {
	if asJSON {
		printText = printJSON
	}
	return printText(cmd.OutOrStdout(), result)
}
