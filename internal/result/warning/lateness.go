package warning

import (
	"fmt"
	"strings"

	"github.com/turnload/turnload/internal/units"
)

func (f *facts) clientLimited() string {
	const remedy = "Give the client more CPU, or spread the load with --shard."
	lag, delay := f.DispatchLagP99(), f.SchedulingDelayP99
	harm := f.delayHarm(delay, lag)
	switch {
	case f.ClientLimitErrors > 0:
		return fmt.Sprintf("The client ran out of file descriptors or ports, which failed %s through no fault of the server. Raise ulimit -n, or spread the load with --shard.", requests(f.ClientLimitErrors))
	// Requests that fail at once come back at once, and no client keeps up with that.
	case f.mostFailed():
		return ""
	case f.CappedByRate():
		return fmt.Sprintf("Requests left up to %s late (p99), so the server got less load than planned. Raise or drop --max-request-rate.", units.Seconds(lag))
	case harm != "":
		return fmt.Sprintf("The client ran up to %s late (p99)%s %s", units.Seconds(delay), harm, remedy)
	case f.DistortsTTFT(lag) && !Has(f.Run.Warnings, StartedLate):
		return fmt.Sprintf("Requests left up to %s late (p99), so the server did not get the planned load. %s", units.Seconds(lag), remedy)
	}
	return ""
}

// delayHarm ends the sentence that says how late the client ran with what that
// distorted. It returns "" if that was too little to show, or the kernel's times have kept it out of the figures.
func (f *facts) delayHarm(delay, lag float64) string {
	timing, inTTFT := &f.Answers.Timing, f.DistortsTTFT(delay)
	var harms []string
	if share := f.StalledShare(); f.LosesMuchLoad(share) {
		harms = append(harms, fmt.Sprintf("sessions waited for it about %.0f%% of the time, so requests/s, tokens/s and goodput are wrong", 100*share))
	}
	add := func(requests int, harm string) {
		if 100*requests > f.Completed.Steady { // enough to reach a p99
			harms = append(harms, fmt.Sprintf("%s of %s requests %s", units.Count(requests), units.Count(f.Completed.Steady), harm))
		}
	}
	kernelTimed := 10*timing.KernelTimed > 9*f.Completed.Steady
	switch {
	case !kernelTimed && inTTFT:
		harms = append(harms, "that delay is part of the latencies")
	case !kernelTimed && f.DistortsITL(delay):
		harms = append(harms, "that delay is part of ITL and TPOT")
	case inTTFT:
		add(timing.SlowToSend, "were slow to connect or upload, which is in their TTFT")
		add(timing.LateFirstToken, "had their first token read together with later ones, which is in their TTFT")
		fallthrough
	case f.DistortsITL(delay):
		add(timing.Merged, "had tokens that were read late, which distorts their ITL and may distort their TPOT")
	}
	if inTTFT && f.DistortsTTFT(lag) && !Has(f.Run.Warnings, StartedLate) {
		harms = append(harms, fmt.Sprintf("requests left up to %s late (p99), so the server did not get the planned load", units.Seconds(lag)))
	}
	if len(harms) == 0 {
		return ""
	}
	return ": " + strings.Join(harms, "; ") + "."
}

func (f *facts) simLimited() string {
	if late := f.SimLatenessP99; !f.DistortsTTFT(late) && !f.DistortsITL(late) {
		return ""
	}
	return fmt.Sprintf("The simulator's steps ran up to %s late (p99), so the latencies show this machine and not the model. Lower the rate, or free some CPU.",
		units.Seconds(f.SimLatenessP99))
}
