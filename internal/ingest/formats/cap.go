package formats

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/describe"
)

// A CapResult tells what Cap did.
type CapResult struct {
	Before describe.Size `json:"before"`
	After  describe.Size `json:"after"`
	Notes  []string      `json:"notes"`
}

// Cap writes the trace at src to dst with only the first maxTurns turns of each session.
func Cap(ctx context.Context, dst, src string, maxTurns int, options Options) (CapResult, error) {
	if maxTurns < 1 {
		return CapResult{}, errors.New("a session must keep at least one turn")
	}
	in := newInput(src, options)
	in.spool = newSpool()
	t, err := in.load(ctx, func() error { return in.readPath(ctx, src) })
	if err != nil {
		return CapResult{}, err
	}
	if t.Sessionless {
		in.Notef("the trace has no sessions, so every row is kept; %s recovers them", in.Names.Link)
	}
	before := describe.SizeOf(t)
	t.CapTurns(maxTurns)
	return CapResult{before, describe.SizeOf(t), append([]string{}, t.Notes...)}, files.Create(ctx, dst, in.writeRemaining)
}

// writeRemaining writes what is left of a trace whose sessions were cut short:
// native and Mooncake JSON rows unchanged, and anything else as native rows.
func (in *input) writeRemaining(file io.Writer) error {
	// The spool lacks the rows of other formats, and those that came as CSV.
	if in.spool.count == 0 || in.Trace.Format != in.format.name || in.Link || in.spool.count < in.Rows[len(in.Rows)-1].Number {
		return WriteNative(file, in.Trace)
	}
	turnsLeft := map[*workload.Session]int{}
	for session := range in.Trace.AllSessions() {
		turnsLeft[session] = len(session.Turns)
	}
	return in.spool.copyRows(file, slices.DeleteFunc(in.Rows, func(r *rows.Row) bool {
		session, index := r.Built()
		return index >= turnsLeft[session]
	}))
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
func (s *spool) copyRows(file io.Writer, wanted []*rows.Row) error {
	if err := s.packer.Close(); err != nil {
		return err
	}
	lines := bufio.NewReader(s2.NewReader(&s.packed))
	for number := 1; len(wanted) > 0; number++ {
		line, err := lines.ReadBytes('\n')
		if err == nil && number == wanted[0].Number {
			wanted = wanted[1:]
			_, err = file.Write(line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
