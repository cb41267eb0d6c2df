package main

import (
	"encoding/json"
	"io"
)

// printJSON writes the result of a command that was given --json.
func printJSON[T any](w io.Writer, result T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}
