// Package production turns a recording or a log of real traffic into the records
// and the folder of a run, so that whatever reads a run can read it too.
package production

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
)

// Traffic is the part of a recording or a log that a set-up asks for.
type Traffic struct {
	*formats.Traffic
	setup setup.Setup
	// requests are in the order of their starts. They lie between start and end, on the log's clock.
	requests   []*request
	start, end time.Duration
	// from and to are the set-up's period, or 0 where that is open.
	from, to time.Duration
}

// A request has either a row and its answer, or a failure.
type request struct {
	row     *rows.Row
	answer  *rows.Answer
	failure *rows.Failure

	at         rows.Position
	start, end time.Duration
	model      workload.Model
	place
}

// Read loads the traffic that a resolved set-up names. Hits are judged by all of it, whichever part is asked for.
func Read(ctx context.Context, s setup.Setup) (*Traffic, error) {
	whole, err := formats.OpenTraffic(ctx, s.Trace.Path, s.Trace.Reading)
	if err != nil {
		return nil, err
	}
	t := &Traffic{Traffic: whole, setup: s}
	for _, row := range whole.Rows {
		t.requests = append(t.requests, &request{row: row, answer: whole.Answers[row], at: row.At, start: row.Start, end: row.End(), model: row.ModelNumber})
	}
	for _, f := range whole.Failures {
		t.requests = append(t.requests, &request{failure: f, at: f.At, start: f.Start, end: f.Start + max(0, f.Service), model: f.Model})
	}
	// As in a trace, a duration in --from counts from the first request that got an answer.
	origin := t.requests[0].start
	slices.SortStableFunc(t.requests, func(a, b *request) int { return cmp.Compare(a.start, b.start) })
	if first := t.requests[0]; first.start < 0 {
		return nil, fmt.Errorf("%v: the request's time is before 1970", first.at)
	}
	placeRequests(whole.Trace, t.requests)
	if err := t.keepModels(); err != nil {
		return nil, err
	}
	if err := t.keepPeriod(origin); err != nil {
		return nil, err
	}
	return t, t.checkTargets()
}

func (t *Traffic) keepModels() error {
	if len(t.setup.OnlyModels) == 0 {
		return nil
	}
	wanted, err := t.Trace.WantedModels(t.setup.OnlyModels)
	if err != nil {
		return err
	}
	unwanted := func(r *request) bool { return !wanted[r.model] }
	dropBrokenTasks(t.requests, unwanted)
	if t.requests = slices.DeleteFunc(t.requests, unwanted); len(t.requests) == 0 {
		return fmt.Errorf("--only-model leaves no request of %s", t.Trace.Name)
	}
	return nil
}

// keepPeriod also sets the window. That is never longer than the traffic, since nothing shows that the log was kept beyond.
func (t *Traffic) keepPeriod(origin time.Duration) error {
	first, last := t.requests[0].start, t.requests[len(t.requests)-1].start
	from, to, ok := t.setup.Since(t.Trace.Origin)
	switch {
	case !ok:
		return fmt.Errorf("the times of %s are no dates; give --from and --to as durations from its start", t.Trace.Name)
	case from >= to:
		return errors.New("--from must come before --to")
	}
	t.requests = slices.DeleteFunc(t.requests, func(r *request) bool { return r.start-origin < from || r.start-origin >= to })
	if len(t.requests) == 0 {
		date := func(at time.Duration) string { return time.Unix(0, int64(at)).UTC().Format(time.DateTime) }
		return fmt.Errorf("no request is recorded between --from and --to; %s runs from %s to %s UTC", t.Trace.Name, date(first), date(last))
	}
	t.start, t.from = max(first, origin+max(from, -origin)), max(0, from)
	for _, r := range t.requests {
		t.end = max(t.end, r.end)
	}
	if to <= last-origin {
		t.end, t.to = origin+to, to
	}
	return nil
}

// checkTargets refuses a limit on what was not recorded, which every request would seem to miss.
func (t *Traffic) checkTargets() error {
	if len(t.Rows) == 0 {
		return nil
	}
	slo := t.setup.Targets.SLO
	hasTTFT := slices.ContainsFunc(t.requests, func(r *request) bool { return r.row != nil && r.answer.TTFT != workload.Unknown })
	hasLatency := slices.ContainsFunc(t.requests, func(r *request) bool { return r.row != nil && r.row.Service != workload.Unknown })
	switch {
	case t.setup.Targets.HasSLO() && !hasLatency:
		return fmt.Errorf("%s does not say how long its requests took, so no SLO can be checked", t.Trace.Name)
	case (slo.TTFTS > 0 || slo.PrefillRate > 0 || slo.TPOTS > 0) && !hasTTFT:
		return fmt.Errorf("%s has no times of first tokens, so only --slo-latency can be checked; 'turnload record' keeps them for streams", t.Trace.Name)
	}
	return nil
}

// Notes say what the reader skipped or had to assume, and which figures lack some requests.
func (t *Traffic) Notes() []string {
	notes := slices.DeleteFunc(slices.Clone(t.Trace.Notes), isAboutPlaying)
	answers, untimed, unstreamed := 0, 0, 0
	for _, r := range t.requests {
		switch {
		case r.row == nil:
			continue
		case r.row.Service == workload.Unknown:
			untimed++
		case r.answer.TTFT == workload.Unknown:
			unstreamed++
		}
		answers++
	}
	if untimed > 0 {
		notes = append(notes, "requests without a duration, which are in no latency and miss any SLO: "+units.Count(untimed))
	}
	if unstreamed > 0 && unstreamed+untimed < answers {
		notes = append(notes, "requests without a first token's time, which are in neither TTFT nor TPOT, and whose whole latency is held to an SLO: "+units.Count(unstreamed))
	}
	return notes
}

// isAboutPlaying reports a note that a trace's reader has for those who play it. The ratios in such a note are also of the whole trace.
func isAboutPlaying(note string) bool {
	return slices.ContainsFunc([]string{"the provider", "side calls", "requests with an empty", "no two requests"}, func(start string) bool {
		return strings.HasPrefix(note, start)
	})
}
