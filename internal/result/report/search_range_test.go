package report

import (
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/predict"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/setup"
)

func TestAnIntervalNeverStandsInForARange(t *testing.T) {
	for says, found := range map[string]capacity.Search{
		"Plan on 2.5 sessions/s (no range is known": {Estimate: new(2.5), Low: new(2.1), High: new(3.0)},
		"nothing shows what a slower worker holds":  {Low: new(2.1)},
	} {
		found.Vary, found.Complete, found.First = setup.VaryRate, true, &folder.Manifest{}
		found.Worker = &worker.Basis{Kind: worker.Predicted, PredictionError: &predict.Error{}}
		s := searchView{&found}
		text, tone := s.conclusion()
		if !strings.Contains(text, says) || strings.Contains(text, "2.1") || tone == good || s.band() != nil || !strings.Contains(s.findings()[0], "search with --virtual") {
			t.Errorf("a search in real time says %q and %q", text, s.findings())
		}
	}
}
