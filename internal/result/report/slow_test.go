package report

import (
	"testing"

	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

func TestAPrefillWorkerIsDoneAtTheFirstToken(t *testing.T) {
	// The first still decodes, elsewhere, while the second waits.
	turns := []testrun.Turn{{Session: 0, Worker: "p", At: 1, TTFT: 0.1, Output: 1000}, {Session: 1, Worker: "p", At: 4, TTFT: 3}}
	for i := range 11 {
		turns = append(turns, testrun.Turn{Session: 2 + i, Worker: "p", At: 6, TTFT: 0.5})
	}
	records := testrun.Records(turns...)
	for i := range records {
		records[i].DecodeInstance = new("d")
	}
	page := runPage(t, testrun.New(t, 20, records, testrun.SLO(metrics.SLO{TTFTS: 1})))
	says(t, pageText(t, page), "prefill p had 0 other requests in flight", "2 more shared its time there")
}
