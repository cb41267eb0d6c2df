package report

import (
	"fmt"
	"io"
	"slices"
)

// Passed returns the trial at the passing rate, if there is one.
func (s *Search) Passed() *Trial {
	i := slices.IndexFunc(s.Trials, func(t Trial) bool { return s.PassRate != nil && t.Rate == *s.PassRate && t.Verdict == Pass })
	if i < 0 {
		return nil
	}
	return &s.Trials[i]
}

func (s *Search) simulated() bool {
	return slices.ContainsFunc(s.Trials, func(t Trial) bool { return t.Summary != nil && t.Summary.Simulated })
}

// PrintSearch writes the trials and the bracket of a search for a terminal.
func PrintSearch(stdout io.Writer, search Search) error {
	var s screen
	s.table(search.table())
	s.blank()
	text, _ := search.verdict()
	if passed := search.Passed(); passed != nil {
		w := &passed.Summary.Windows.Steady
		text += fmt.Sprintf(" The passing trial had %s live sessions, %s requests/s, and %s input and %s output tokens/s.",
			number(passed.Summary.MeanLiveSessions), number(w.RequestsPerS), number(w.InputTokensPerS), number(w.OutputTokensPerS))
	}
	if search.simulated() {
		text = "[simulated] " + text
	}
	s.paragraph("", text)
	return s.flush(stdout)
}
