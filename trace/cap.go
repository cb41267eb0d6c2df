package trace

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/load/workload"
)

// A CapResult tells what Cap did.
type CapResult struct {
	Before Size `json:"before"`
	After  Size `json:"after"`
	// Notes are those of the trace that was read.
	Notes []string `json:"notes"`
}

// Cap writes the trace at src to dst with only the first maxTurns turns of each
// top-level session, and the whole of each subagent that those turns launch.
//
// Native and Mooncake rows are written unchanged and in their order, one a
// line; other formats come out native. Paths are as for Open and Save, and
// dst may be src.
func Cap(ctx context.Context, dst, src string, maxTurns int, options Options) (CapResult, error) {
	if maxTurns < 1 {
		return CapResult{}, errors.New("a session must keep at least one turn")
	}
	l, written := newLoader(options), newSpool()
	l.keep = written.add
	w, err := l.load(ctx, src)
	if err != nil {
		return CapResult{}, err
	}
	result := CapResult{Before: sizeOf(w), Notes: append([]string{}, w.Notes...)}
	if w.Sessionless {
		result.Notes = append(result.Notes, "the trace has no sessions, so every row is kept; 'trace convert --link' recovers them")
	}
	kept := capSessions(w, maxTurns)
	result.After = sizeOf(w)

	return result, files.Create(ctx, dst, func(file io.Writer) error {
		// The spool lacks the rows of other formats, and those that came as CSV.
		if w.Format == formatAIPerf || options.Link || written.count < l.rows[len(l.rows)-1].number {
			return writeNative(file, w)
		}
		rows := slices.DeleteFunc(l.rows, func(r *row) bool { return r.index >= kept[r.group.session] })
		return written.copyRows(file, rows)
	})
}

// capSessions cuts a trace's sessions in place, and returns the turns left in each.
func capSessions(w *workload.Trace, maxTurns int) map[*workload.Session]int {
	kept := map[*workload.Session]int{}
	for _, top := range w.Sessions {
		top.Turns = top.Turns[:min(maxTurns, len(top.Turns))]
		top.Children = slices.DeleteFunc(top.Children, func(child *workload.Session) bool { return child.After >= maxTurns })
		for session := range top.WithSubagents() {
			kept[session] = len(session.Turns)
		}
	}
	return kept
}

// A spool holds the text of rows, compressed, because a pipe cannot be read twice.
type spool struct {
	packed bytes.Buffer
	packer *s2.Writer
	count  int
}

func newSpool() *spool {
	s := new(spool)
	s.packer = s2.NewWriter(&s.packed, s2.WriterConcurrency(1))
	return s
}

// add appends a row as one line. An error stays in the packer until Close.
func (s *spool) add(text []byte) {
	for line := range bytes.Lines(text) {
		_, _ = s.packer.Write(bytes.TrimSpace(line))
	}
	_, _ = s.packer.Write([]byte("\n"))
	s.count++
}

// copyRows writes the lines of some rows, given in the order they were read.
func (s *spool) copyRows(file io.Writer, rows []*row) error {
	if err := s.packer.Close(); err != nil {
		return err
	}
	lines := bufio.NewReader(s2.NewReader(&s.packed))
	for number := 1; len(rows) > 0; number++ {
		line, err := lines.ReadBytes('\n')
		if err == nil && number == rows[0].number {
			rows = rows[1:]
			_, err = file.Write(line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
