package report

import (
	"fmt"
	"io"

	"github.com/turnload/turnload/internal/result/capacity"
)

// PrintSearch writes the trials and the bracket of a search for a terminal.
func PrintSearch(stdout io.Writer, result *capacity.Search) error {
	search := searchView{result}
	var s screen
	s.table(search.table())
	s.blank()
	text, _ := search.conclusion()
	if passed := search.Passed(); passed != nil {
		w := &passed.Summary.Windows.Steady
		text += fmt.Sprintf(" The passing trial had %s live sessions, %s requests/s, and %s input and %s output tokens/s.",
			number(passed.Summary.MeanLiveSessions), number(w.RequestsPerS), number(w.InputTokensPerS), number(w.OutputTokensPerS))
	}
	if search.Simulated {
		text = "[simulated] " + text
	}
	s.paragraph("", text)
	return s.flush(stdout)
}
