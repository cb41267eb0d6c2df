package main

import (
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
)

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
