package formats

import "bytes"

// A framer splits text into JSON objects, whether they come one a line, spread
// over lines or in an array. It keeps its position between calls, so a long row is scanned once.
type framer struct {
	line, rowLine int
	inArray       bool

	// The state within a row, of which scanned bytes have been seen.
	scanned, depth int
	inString       bool
	// listStart and listEnd bound its longest plainList.
	listStart, listEnd int
}

func (f *framer) split(data []byte, atEOF bool) (advance int, row []byte, err error) {
	if f.scanned == 0 {
		advance = f.skipGap(data)
		data = data[advance:]
		if len(data) == 0 {
			return advance, nil, nil
		}
		*f = framer{line: f.line, rowLine: f.line, inArray: f.inArray}
	}
	var ended bool
	f.scanned, ended = f.scanRow(data, f.scanned)
	if !ended && !atEOF {
		return advance, nil, nil
	}
	row, f.scanned = data[:min(f.scanned, len(data))], 0
	return advance + len(row), row, nil
}

// skipGap returns how many bytes come before the next row.
func (f *framer) skipGap(data []byte) int {
	for i, c := range data {
		switch {
		case c == '\n':
			f.line++
		case c == '[' && !f.inArray, c == ']' && f.inArray:
			f.inArray = !f.inArray
		case c != ' ' && c != '\t' && c != '\r' && c != ',':
			return i
		}
	}
	return len(data)
}

// scanRow advances from i over the row that starts data, and reports whether it
// ended. A broken row ends with its line, so that the next one can still be read.
func (f *framer) scanRow(data []byte, i int) (next int, ended bool) {
	if i > 0 && !f.inString { // the last call may have stopped in a list
		i += plainRun(data[i:])
	}
	for ; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\n':
			if f.inString || f.depth == 0 {
				return i, true
			}
			f.line++
		case c == '"':
			f.inString = !f.inString
		case f.inString:
			if c == '\\' {
				i++
			}
		case c == '[':
			length := plainList(data[i:])
			if length > f.listEnd-f.listStart {
				f.listStart, f.listEnd = i, i+length
			}
			if length == 0 {
				length = 1 + plainRun(data[i+1:])
			}
			i += length - 1
		case c == '{':
			// Only an object that is spread over lines starts a line inside a row.
			if i > 0 && data[i-1] == '\n' && data[1] != '\n' && data[1] != '\r' {
				return i, true
			}
			f.depth++
		case c == '}' && f.depth > 0:
			f.depth--
			if f.depth == 0 {
				return i + 1, true
			}
		}
	}
	return i, false
}

// plainList returns the length of the list that data starts with, if that starts
// with a digit, has no string, and ends on its line. Else it returns 0.
func plainList(data []byte) int {
	if len(data) < 2 || data[1]-'0' > 9 {
		return 0
	}
	if end := runBefore(data, "]\"\n"); end < len(data) && data[end] == ']' {
		return end + 1
	}
	return 0
}

// plainRun returns how many leading bytes mean nothing to a framer.
func plainRun(data []byte) int { return runBefore(data, "\"\n{}") }

// runBefore returns how many bytes come before any of some others. Lists of ids
// are most of a trace, and a few vector searches beat a loop over them.
func runBefore(data []byte, stops string) int {
	// The stride bounds the search for a byte that never comes.
	for run, stride := 0, 256; run < len(data); run, stride = run+stride, min(4*stride, 4096) {
		plain := data[run:min(len(data), run+stride)]
		for _, c := range []byte(stops) {
			if at := bytes.IndexByte(plain, c); at >= 0 {
				plain = plain[:at]
			}
		}
		if len(plain) < stride {
			return run + len(plain)
		}
	}
	return len(data)
}
