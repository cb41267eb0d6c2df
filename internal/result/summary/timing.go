package summary

import (
	"fmt"
	"strings"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// timingEvidence counts the steady successes in which a late client would show.
type timingEvidence struct {
	count, kernelTimed                 int
	slowToSend, lateFirstToken, merged int
}

func (t *timingEvidence) add(r *metrics.Record) {
	t.count++
	if r.KernelTimed {
		t.kernelTimed++
	}
	if stats.Or(r.ConnectS, 0)+stats.Or(r.UploadS, 0) > max(0.010, stats.Or(r.TTFTS, 0)/10) {
		t.slowToSend++
	}
	if r.MergedReads > 0 {
		t.merged++
	}
	if r.MergedReads > 0 && (r.EarlyTokens > r.HiddenTokens || r.OutputTokens() == 1) {
		t.lateFirstToken++
	}
}

// delayHarm ends the sentence that says how late the client ran with what that
// distorted. It returns "" if that was too little to show, or the kernel's times have kept it out of the figures.
func (e *evidence) delayHarm(delay, lag float64, s *Summary) string {
	t, inTTFT := &e.answers.timing, distorts(delay, s)
	var harms []string
	if share := e.stalledShare(s); tooMuchLost(share, s) {
		harms = append(harms, fmt.Sprintf("sessions waited for it about %.0f%% of the time, so requests/s, tokens/s and goodput are wrong", 100*share))
	}
	add := func(requests int, harm string) {
		if 100*requests > t.count { // enough to reach a p99
			harms = append(harms, fmt.Sprintf("%d of %d requests %s", requests, t.count, harm))
		}
	}
	kernelTimed := 10*t.kernelTimed > 9*t.count
	switch {
	case !kernelTimed && inTTFT:
		harms = append(harms, "that is in the latencies")
	case !kernelTimed && bendsITL(delay, s):
		harms = append(harms, "that is in ITL and TPOT")
	case inTTFT:
		add(t.slowToSend, "were slow to connect or upload, which is in their TTFT")
		add(t.lateFirstToken, "had their first token read together with later ones, which is in their TTFT")
		fallthrough
	case bendsITL(delay, s):
		add(t.merged, "had tokens that were read late, which bends their ITL and may bend their TPOT")
	}
	if inTTFT && distorts(lag, s) && !has(e.run.Warnings, StartedLate) {
		harms = append(harms, fmt.Sprintf("requests left up to %s late (p99), so the server did not get the planned load", units.Seconds(lag)))
	}
	if len(harms) == 0 {
		return ""
	}
	return ": " + strings.Join(harms, "; ") + "."
}
