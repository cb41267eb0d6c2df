package report

import (
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/compare"
)

// A basisNote says what simulated figures rest on, once for a whole screen or page.
type basisNote struct {
	Paragraphs []string
	// Command follows the last paragraph.
	Command string
}

// noteOn returns nil for real workers and for the built-in one.
func noteOn(basis *worker.Basis) *basisNote {
	if basis == nil {
		return nil
	}
	note := &basisNote{Paragraphs: []string{basis.Describe()}}
	note.advise(basis, "")
	return note
}

func (n *basisNote) advise(basis *worker.Basis, prefix string) {
	if advice := basis.Advice(); advice != "" {
		n.Paragraphs, n.Command = append(n.Paragraphs, prefix+advice), printable(basis.FitCommand)
	}
}

// noteOnCells has a paragraph for each worker of a comparison, and one command for them all.
func noteOnCells(t *compare.Table) *basisNote {
	var workers []*worker.Basis
	var names [][]string
	for _, side := range t.Cells {
		i := slices.IndexFunc(workers, func(b *worker.Basis) bool { return b.Describe() == side.Worker.Describe() })
		if i >= 0 {
			names[i] = append(names[i], side.Name)
		} else if side.Worker != nil {
			workers, names = append(workers, side.Worker), append(names, []string{side.Name})
		}
	}
	if workers == nil {
		return nil
	}
	note, shared := &basisNote{}, len(names[0]) == len(t.Cells)
	prefix := func(i int) string { return when(!shared, clip(strings.Join(names[i], ", "), 100)+": ") }
	for i, basis := range workers {
		note.Paragraphs = append(note.Paragraphs, prefix(i)+basis.Describe())
	}
	note.Paragraphs = append(note.Paragraphs, "Intervals and verdicts allow for noise, and not for a worker's error."+
		when(!shared, " Between different workers, that error can be larger than the difference."))
	if i := slices.IndexFunc(workers, func(b *worker.Basis) bool { return b.Advice() != "" }); i >= 0 {
		note.advise(workers[i], prefix(i))
	}
	return note
}

// note writes a note, unless it is nil, and a blank line after it. Its command stays on one line, so that it can be copied.
func (s *screen) note(n *basisNote) {
	if n == nil {
		return
	}
	for _, paragraph := range n.Paragraphs {
		s.paragraph("", paragraph)
	}
	if n.Command != "" {
		s.text.WriteString("    " + n.Command + "\n")
	}
	s.blank()
}
