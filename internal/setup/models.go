package setup

import (
	"errors"
	"strings"
)

// SplitModelPair returns the two sides of a pair of --model-map.
func SplitModelPair(pair string) (recorded, served string) {
	recorded, served, _ = strings.Cut(pair, "=")
	return strings.TrimSpace(recorded), strings.TrimSpace(served)
}

func (s *Setup) checkModelMap() error {
	errs := []error{refuseIf(len(s.ModelMap) > 0 && s.BuiltIn(),
		"--model-map needs an endpoint with several models, and the built-in simulator has one; size each with --only-model")}
	for _, pair := range s.ModelMap {
		recorded, served := SplitModelPair(pair)
		errs = append(errs, refuseIf(recorded == "" || served == "", "--model-map takes RECORDED=SERVED, not %.80q", pair))
	}
	return errors.Join(errs...)
}
