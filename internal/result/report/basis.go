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

// A sharedWorker is that of some cells.
type sharedWorker struct {
	worker.Basis
	cells []string
}

func workersOf(t *compare.Table) (workers []sharedWorker) {
	// Runs of one trace differ a little in their longest prompt.
	longest := 0
	for _, side := range t.Cells {
		if side.Worker != nil && side.Worker.Beyond {
			longest = max(longest, side.Worker.LongestPrompt)
		}
	}
	for _, side := range t.Cells {
		if side.Worker == nil {
			continue
		}
		basis := *side.Worker
		basis.LongestPrompt = max(basis.LongestPrompt, longest)
		if i := slices.IndexFunc(workers, func(w sharedWorker) bool { return w.Describe() == basis.Describe() }); i >= 0 {
			workers[i].cells = append(workers[i].cells, side.Name)
		} else {
			workers = append(workers, sharedWorker{basis, []string{side.Name}})
		}
	}
	return workers
}

// noteOnCells has a paragraph for each worker of a comparison, and says once what they share.
func noteOnCells(t *compare.Table) *basisNote {
	workers := workersOf(t)
	if workers == nil {
		return nil
	}
	prefix := func(w sharedWorker) string {
		return when(len(w.cells) < len(t.Cells), clip(strings.Join(w.cells, ", "), 100)+": ")
	}
	firstError := workers[0].DescribeError()
	shareError := len(workers) > 1 && !slices.ContainsFunc(workers, func(w sharedWorker) bool { return w.DescribeError() != firstError })
	note := &basisNote{}
	for _, w := range workers {
		note.Paragraphs = append(note.Paragraphs, prefix(w)+w.DescribeWorker()+when(!shareError, " "+w.DescribeError()))
	}
	note.Paragraphs = append(note.Paragraphs, when(shareError, "For each: "+firstError+" ")+
		"Intervals and verdicts allow only for noise. Between different workers, their errors can be larger than the difference.")
	if i := slices.IndexFunc(workers, func(w sharedWorker) bool { return w.Advice() != "" }); i >= 0 {
		note.advise(&workers[i].Basis, prefix(workers[i]))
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
