package shard

import (
	"context"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/metrics"
)

// A timeline holds the samples of all shards, by the second from the start. Its
// counts are changes since the second before, so that a shard which missed a
// second still counts in it.
type timeline map[int]*metrics.Sample

func (t timeline) at(second int) *metrics.Sample {
	if t[second] == nil {
		t[second] = new(metrics.Sample)
	}
	return t[second]
}

// mergeSamples writes one row for each second in which any shard took one. The
// counts are sums, and the CPU is the busiest shard's. The scheduling
// delays are those of the shard that was late most often, since one starved machine distorts the figures.
func (s *Set) mergeSamples(ctx context.Context, merged *folder.Run) error {
	all := make(timeline)
	var worst timeline
	worstShare := -1.0
	for _, run := range s.runs {
		samples, _, err := run.Samples()
		if err != nil {
			return err
		}
		own := newTimeline(run, samples)
		all.add(own, run.Ending == nil || run.Ending.Interrupted)
		late, beats := summary.SteadyBeats(samples)
		if share := float64(len(late)) / float64(max(1, beats)); share > worstShare {
			worst, worstShare = own, share
		}
	}
	return files.Create(ctx, merged.Path(folder.SamplesFile), func(w io.Writer) error {
		var before metrics.Sample
		for _, second := range slices.Sorted(maps.Keys(all)) {
			row, beats := *all[second], worst.at(second)
			addCounts(&row, &before, 1)
			row.Beats, row.LateBeatsS = beats.Beats, beats.LateBeatsS
			before = row
			if row.Unix == 0 {
				continue
			}
			if err := files.WriteJSONLine(w, row); err != nil {
				return err
			}
		}
		return nil
	})
}

func newTimeline(run *folder.Run, samples []metrics.Sample) timeline {
	t := make(timeline)
	var before metrics.Sample
	for i, sample := range samples {
		second := int(folder.Duration(sample.Unix-*run.RunStartUnix) / time.Second)
		if i == len(samples)-1 && run.Ending != nil {
			second++ // the closing sample follows that of its second
		}
		change := sample
		addCounts(&change, &before, -1)
		fold(t.at(second), &change)
		t[second].Beats += sample.Beats
		t[second].LateBeatsS = append(t[second].LateBeatsS, sample.LateBeatsS...)
		before = sample
	}
	return t
}

// add adds a shard. If it stopped early, its sessions end with its last sample.
func (t timeline) add(shard timeline, stoppedEarly bool) {
	var last, live, inFlight int
	for second, change := range shard {
		fold(t.at(second), change)
		last, live, inFlight = max(last, second), live+change.LiveSessions, inFlight+change.InFlight
	}
	if stoppedEarly {
		fold(t.at(last+1), &metrics.Sample{LiveSessions: -live, InFlight: -inFlight})
	}
}

func fold(sum, change *metrics.Sample) {
	if change.Unix > sum.Unix {
		sum.Unix, sum.Window = change.Unix, change.Window
	}
	addCounts(sum, change, 1)
	sum.CPU, sum.SchedulingDelayS = max(sum.CPU, change.CPU), max(sum.SchedulingDelayS, change.SchedulingDelayS)
}

// addCounts adds the counts of one sample to another's or, with a sign of -1, takes them off.
func addCounts(sum, other *metrics.Sample, sign int) {
	sum.SessionsArrived += sign * other.SessionsArrived
	sum.LiveSessions += sign * other.LiveSessions
	sum.InFlight += sign * other.InFlight
	sum.SteadySessionS += float64(sign) * other.SteadySessionS
}
