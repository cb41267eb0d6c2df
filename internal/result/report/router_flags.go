package report

import (
	"fmt"

	"github.com/turnload/turnload/internal/result/compare"
)

// describeRouter says what the flags of the best router rest on.
func describeRouter(t *compare.Table) string {
	r := t.Best.Router
	lead := when(r.Cell != t.Best.Cell, fmt.Sprintf("Of the cells that model a real router, the best is %s.", r.Cell))
	var evidence string
	switch by := inSentence(rankingFigure(t).Label); {
	case r.Defaults == nil:
		evidence = fmt.Sprintf("No cell that can be ranked has the set-up of %s with the router's default options, so this sweep does not show that changing them helps.", r.Cell)
	case *r.Defaults == r.Cell:
		evidence = r.Cell + " has the router's default options."
	case r.VersusDefaults == compare.Better:
		evidence = fmt.Sprintf("By %s, %s beats the router's default options (%s) by more than the noise.", by, r.Cell, *r.Defaults)
	case r.VersusDefaults == compare.Worse:
		evidence = fmt.Sprintf("By %s alone, the router's default options (%s) beat %s.", by, *r.Defaults, r.Cell)
	default:
		evidence = fmt.Sprintf("By %s, the noise does not tell %s from the router's default options (%s): keep those, or add repeats.", by, r.Cell, *r.Defaults)
	}
	caveat := "That is by turnload's model of the router, so check it on the real one."
	if !r.Deployable {
		caveat = fmt.Sprintf("But no real router chooses both sides as %s does, so these flags would not give its figures: sweep policies of one router, with the same options on both sides.", r.Cell)
	}
	return joinKnown(" ", lead, evidence, caveat)
}

func routerFlagsTitle(t *compare.Table) string {
	return "The router's own flags for " + t.Best.Router.Cell
}

func hasRouter(t *compare.Table) bool { return t.Best != nil && t.Best.Router != nil }

func routerFlags(t *compare.Table, indent string) string {
	return commandLines(t.Best.Router.Flags, indent)
}
