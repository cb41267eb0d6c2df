package formats

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/workload"
)

// An Original is a trace together with its rows as they were written.
type Original struct {
	Trace *workload.Trace
	in    *input
}

// OpenOriginal is like Open, but keeps the text of the rows.
func OpenOriginal(ctx context.Context, path string, options Options) (*Original, error) {
	in := newInput(path, options)
	in.spool = newSpool()
	w, err := in.load(ctx, func() error { return in.readPath(ctx, path) })
	return &Original{w, in}, err
}

// WriteRemaining writes what is left of a Trace whose sessions were cut short:
// native and Mooncake JSON rows unchanged, and anything else as native rows.
func (o *Original) WriteRemaining(file io.Writer) error {
	in := o.in
	// The spool lacks the rows of other formats, and those that came as CSV.
	if in.spool.count == 0 || o.Trace.Format != in.format.name || in.Link || in.spool.count < in.Rows[len(in.Rows)-1].Number {
		return WriteNative(file, o.Trace)
	}
	turnsLeft := map[*workload.Session]int{}
	for session := range o.Trace.AllSessions() {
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
