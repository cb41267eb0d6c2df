package fit

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/production"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

const thresholdKey = "long-prefill-token-threshold"

// FromTraffic reads the part that a set-up names of a recording or a log, which must hold all the load of one worker.
func FromTraffic(ctx context.Context, path string, part setup.Setup, known *setup.Setup) (*Measurement, error) {
	if err := part.ResolveTraffic(path); err != nil {
		return nil, err
	}
	traffic, err := production.Read(ctx, part)
	if err != nil {
		return nil, err
	}
	m, err := fromRealRecords(path, func(yield func(metrics.Record, error) bool) {
		traffic.Records()(func(r metrics.Record) bool { return yield(r, nil) })
	}, known)
	if err == nil && traffic.Unrecorded > 0 {
		m.Notes = append(m.Notes, "The recorder dropped "+units.Counted(traffic.Unrecorded, "request")+". The fit lacks their load, and so may make the worker too slow.")
	}
	return m, err
}

// fromRealRecords is FromRun for real traffic, whose records name no worker.
func fromRealRecords(name string, all iter.Seq2[metrics.Record, error], known *setup.Setup) (*Measurement, error) {
	if known.Cluster.Simulator.Lockstep {
		return nil, fmt.Errorf("%s does not say which data-parallel rank got each request; fit with --endpoint", name)
	}
	byWorker, err := recordsByWorker(all)
	if err != nil {
		return nil, err
	}
	records := byWorker[rankID{}]
	records = records[:min(len(records), mostRequests)]
	timed := slices.DeleteFunc(slices.Clone(records), func(r metrics.Record) bool { return r.Status != metrics.StatusOK || r.TTFTS == nil })
	if len(timed) < fewestObserved {
		return nil, fmt.Errorf("%s has the time of the first token for %s, and a fit needs %d; 'turnload record' keeps it for streamed requests",
			name, units.Counted(len(timed), "request"), fewestObserved)
	}
	if err := checkOneModel(name, records); err != nil {
		return nil, err
	}
	// A few may be chance.
	if passed, could := overtakings(timed); passed >= 5 && 10*passed > could && !known.IsGiven(thresholdKey) {
		return nil, fmt.Errorf("%s is not the traffic of one engine, which serves prompts in turn: %d of %d that came while another waited got their first token before it. "+
			"Record in front of one worker with one rank. If that does interleave prompts, give its --%s, which may be 0", name, passed, could, thresholdKey)
	}
	m := &Measurement{Check: "the error of the means on the last third of the requests, by a fit of the rest"}
	observed, err := m.addWorkers(name, byWorker, nil, false, false)
	if err != nil {
		return nil, err
	}
	m.Source = fmt.Sprintf("%s of the real traffic in %s", units.Counted(observed, "request"), filepath.Base(name))
	m.Notes = []string{"The traffic is taken for all the load of one engine. If that was a router, had several ranks or served others too, this profile is wrong."}
	if !slices.ContainsFunc(records, func(r metrics.Record) bool { return r.CachedTokens != nil }) {
		m.Notes = append(m.Notes, "The server reported no cached tokens, so the fit takes its cache to have lost nothing. If it did, prefill is fitted too slow.")
	}
	return m, nil
}

func checkOneModel(name string, records []metrics.Record) error {
	models := make(map[string]int)
	for _, r := range records {
		models[r.RecordedModel]++
	}
	if len(models) > 1 {
		var counts []string
		for _, model := range slices.Sorted(maps.Keys(models))[:min(len(models), 6)] {
			counts = append(counts, fmt.Sprintf("%.80q has %s", model, units.Counted(models[model], "request")))
		}
		return fmt.Errorf("%s went to %d models (%s), and a fit is of one worker; choose with --only-model",
			name, len(models), strings.Join(counts, ", "))
	}
	return nil
}

// overtakings counts the requests that came while an earlier one waited for its first token, and those of them that passed it.
// It leaves out a shorter prompt, which may pass while the other is tokenized. The records are in order, and have first tokens.
func overtakings(records []metrics.Record) (passed, could int) {
	const apart, lookAhead = 0.03, 50 // seconds, and requests
	for i, first := range records {
		for _, second := range records[i+1 : min(len(records), i+lookAhead)] {
			if sent := *second.DispatchUnix; sent < *first.DispatchUnix+apart || sent > *first.FirstTokenUnix-apart || second.InputTokens() < first.InputTokens() {
				continue
			}
			if could++; *second.FirstTokenUnix < *first.FirstTokenUnix-apart/2 {
				passed++
			}
		}
	}
	return passed, could
}
