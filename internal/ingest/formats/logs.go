package formats

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
)

// logs is the state that all files of a recording or a log share.
type logs struct {
	*traffic.Log
	// formats are those that the files were in, in the order of their first use.
	formats     []*format
	cacheCounts cacheCounts
	// folder is the one that was named, or "" for a file.
	folder string
	// damaged counts the rows that are not JSON, such as one that is still being written.
	damaged      int
	firstDamaged string
}

func (l *logs) skipDamaged(where string) {
	l.damaged, l.firstDamaged = l.damaged+1, cmp.Or(l.firstDamaged, where)
}

// startLog notes that a file is a log, in the current format.
func (in *input) startLog() {
	if in.logs == nil {
		in.logs = &logs{Log: traffic.NewLog(in.Builder), cacheCounts: cacheCounts{}}
	}
	if !slices.Contains(in.logs.formats, in.format) {
		in.logs.formats = append(in.logs.formats, in.format)
	}
}

func (in *input) finishLogs() error {
	corrected := in.logs.cacheCounts.settle()
	var names []string
	for _, f := range in.logs.formats {
		if err := f.decoder.finish(in); err != nil {
			return err
		}
		names = append(names, f.name)
	}
	corrected = slices.DeleteFunc(corrected, func(c *traffic.Call) bool { return !in.logs.Holds(c) }) // the decoders have dropped some
	in.counts["prompts to whose length the cached tokens were added, as the log's counts leave them out"] = len(corrected)
	slices.Sort(names)
	in.Trace.Format = strings.Join(names, "+")
	in.noteCounts()
	if in.logs.damaged > 0 {
		in.Notef("skipped rows that are damaged or still being written: %s (the first: %s)", units.Count(in.logs.damaged), in.logs.firstDamaged)
	}
	in.logs.Finish(in.options.Settings)
	in.findPeople(in.logs.folder)
	in.requireMostPeople()
	in.logs, in.formats = nil, nil // Build needs the memory
	if in.options.InlineSystem != "" {
		fmt.Fprint(in.digest, "inline system ", in.options.InlineSystem)
	}
	if o := in.options; o.SystemFirst || o.OldReasoning != "" {
		fmt.Fprint(in.digest, o.SystemFirst, o.OldReasoning)
	}
	return nil
}

// model returns what stands for the model that a request went to.
func (in *input) model(name []byte) traffic.Name {
	return traffic.Name(in.Model(name))
}

// between returns how long a request took, or workload.Unknown if its times make no sense.
func between(start, end time.Duration) time.Duration {
	if end < start || end > start+24*time.Hour {
		return workload.Unknown
	}
	return end - start
}

// addCall adds a request after its record has been read. It returns nil for a bad row, and no error if those are skipped.
func (in *input) addCall(at rows.Position, start time.Duration) (*traffic.Call, error) {
	c := in.logs.Add(at)
	if c.Start = start; in.Commit() {
		return c, nil
	}
	in.Rollback()
	return nil, in.Reject(at, fmt.Errorf("timestamp: %w", in.errFarApart()))
}
