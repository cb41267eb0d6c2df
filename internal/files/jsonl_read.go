package files

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"iter"
)

// maxLine matches the largest row of a trace, whose hash ids a record repeats.
const maxLine = 512 << 20

// A LineError reports one line that could not be read. Later lines still can.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// ReadJSONLines yields each line as a T, passing over blank ones. A line that does not
// decode, or that a non-nil validate rejects, yields a *LineError. Any other
// error comes from r and is the last thing yielded.
func ReadJSONLines[T any](r io.Reader, validate func(*T) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(make([]byte, 256<<10), maxLine)
		var zero T
		for number := 1; lines.Scan(); number++ {
			line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
			if len(line) == 0 {
				continue
			}
			var row T
			err := json.Unmarshal(line, &row)
			if err == nil && validate != nil {
				err = validate(&row)
			}
			if err != nil {
				row, err = zero, &LineError{number, err}
			}
			if !yield(row, err) {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(zero, err)
		}
	}
}
