package shard

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/archive"
	"github.com/turnload/turnload/internal/folder"
	"github.com/turnload/turnload/metrics"
)

// mergeSamples writes one row for each second in which any shard took one.
func (s *Set) mergeSamples(ctx context.Context, merged *folder.Run) error {
	// The last sample of each shard in each second, counted from that shard's start.
	seconds := make(map[int]map[int]metrics.Sample)
	for shard, run := range s.runs {
		samples, _, err := run.Samples()
		if err != nil {
			return err
		}
		for i, sample := range samples {
			second := int(math.Floor(sample.Unix - *run.RunStartUnix))
			if i == len(samples)-1 && run.Ending != nil {
				second++ // the closing sample follows that of its second
			}
			if seconds[second] == nil {
				seconds[second] = make(map[int]metrics.Sample)
			}
			seconds[second][shard] = sample
			// A killed shard's last sign of life is all that tells how long it ran.
			merged.Ending.Unix = max(merged.Ending.Unix, sample.Unix)
		}
	}
	return archive.Create(ctx, merged.Path(folder.SamplesFile), func(w io.Writer) error {
		latest := make([]metrics.Sample, len(s.runs))
		for _, second := range slices.Sorted(maps.Keys(seconds)) {
			if err := json.NewEncoder(w).Encode(combine(latest, seconds[second])); err != nil {
				return err
			}
		}
		return nil
	})
}

// combine adds up the shards' counts, keeping the latest for one that missed this
// second. For the client's health it takes the shard that fared worst, since one
// starved machine is enough to distort the figures.
func combine(latest []metrics.Sample, taken map[int]metrics.Sample) (sum metrics.Sample) {
	for shard := range latest {
		if sample, ok := taken[shard]; ok {
			latest[shard] = sample
			if sample.Unix > sum.Unix {
				sum.Unix, sum.Window = sample.Unix, sample.Window
			}
			sum.CPU = max(sum.CPU, sample.CPU)
			if sample.SchedulingDelayS >= sum.SchedulingDelayS {
				sum.SchedulingDelayS, sum.Beats, sum.LateBeatsS = sample.SchedulingDelayS, sample.Beats, sample.LateBeatsS
			}
		}
		sum.SessionsArrived += latest[shard].SessionsArrived
		sum.LiveSessions += latest[shard].LiveSessions
		sum.InFlight += latest[shard].InFlight
	}
	return sum
}
