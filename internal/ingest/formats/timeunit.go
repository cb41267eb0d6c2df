package formats

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
)

// unixUnit returns the unit in which a timestamp is a Unix time from 2017 to
// 2040, or 0. A time counted from a trace's start is that large only by chance.
func unixUnit(timestamp []byte) time.Duration {
	number, err := strconv.ParseFloat(strings.Replace(string(timestamp), ",", ".", 1), 64)
	for unit := time.Second; unit > 0 && err == nil; unit /= 1000 {
		if seconds := number * unit.Seconds(); seconds > 1.48e9 && seconds < 2.21e9 {
			return unit
		}
	}
	return 0
}

func unitName(unit time.Duration) string {
	return cmp.Or(map[time.Duration]string{time.Second: "seconds", time.Millisecond: "milliseconds", time.Microsecond: "microseconds"}[unit], "nanoseconds")
}

// A timestampStyle is what is known of how a trace writes its timestamps.
type timestampStyle struct {
	seen bool
	// numeric is false for dates, and unix true for numbers that count from 1970.
	numeric, unix bool
}

// timestamp reads a request's start. The first one settles the trace's unit,
// if it is a Unix time and the options leave the unit open.
func (in *input) timestamp(rec *record, key string) time.Duration {
	if text := rec.scalar(key); !in.timestamps.seen && len(text) > 0 {
		unit := unixUnit(text)
		in.timestamps = timestampStyle{seen: true, numeric: !bytes.Contains(text, []byte(":")), unix: unit != 0}
		in.unit = cmp.Or(time.Duration(in.options.TimeUnit), unit, in.unit)
	}
	return rec.instant(key, in.unit)
}

// A spreadsheet counts the days from 2017 to 2040 with these numbers.
const firstDayNumber, lastDayNumber = 42_736, 51_136

// checkTimeUnit checks an assumed unit against the data, and notes what was assumed.
func (in *input) checkTimeUnit() error {
	if in.options.TimeUnit != 0 || len(in.Rows) == 0 {
		return nil
	}
	in.checkServiceTimes()
	earliest, latest := in.Span()
	span, name := latest-earliest, unitName(in.unit)
	switch {
	case !in.timestamps.numeric || span == 0:
	case in.timestamps.unix:
		in.Notef("times taken as Unix %s: from %s on, for %v", name, time.Unix(0, int64(earliest)).UTC().Format(time.DateTime+" UTC"), span.Round(time.Millisecond))
	case in.format.name == formatMooncake:
		// guidellm and vllm bench write the same keys in seconds, usually with fractions.
		longer := workload.Scale(span, 1000).Round(time.Millisecond)
		fractional := slices.ContainsFunc(in.Rows, func(r *rows.Row) bool { return r.Start%time.Millisecond != 0 })
		if fractional && span < 10*time.Second && span < time.Duration(len(in.Rows))*10*time.Millisecond {
			return fmt.Errorf("%s: the %s requests span %v if their times are milliseconds, as in Mooncake's traces, and %v if seconds; say which with %s",
				in.Trace.Name, units.Count(len(in.Rows)), span, longer, in.Names.TimeUnit)
		}
		in.Notef("times taken as milliseconds, as in Mooncake's traces, so they span %v; with %s s they span %v", span.Round(time.Millisecond), in.Names.TimeUnit, longer)
	case in.format.name != formatMapped && in.format.name != formatAzure:
	case earliest > firstDayNumber*in.unit && latest < lastDayNumber*in.unit && span%in.unit != 0 && span < 400*in.unit:
		return fmt.Errorf("%s: the times look like a spreadsheet's day numbers; save them as dates, or give %s if they are not", in.Trace.Name, in.Names.TimeUnit)
	default:
		in.Notef("times taken as %s, so they span %v; %s changes that", name, span.Round(time.Millisecond), in.Names.TimeUnit)
	}
	return nil
}

// checkServiceTimes notes service times that no server has, as a wrong unit makes them.
func (in *input) checkServiceTimes() {
	const fastest, slowest = 100 * time.Microsecond, 2 * time.Second // for a token
	timed, odd := 0, 0
	for _, r := range in.Rows {
		if r.Service > 0 && r.Output >= 16 {
			timed++
			if perToken := r.Service / time.Duration(r.Output); perToken < fastest || perToken > slowest {
				odd++
			}
		}
	}
	if 2*odd > timed {
		in.Notef("most service times come to under %v or over %v a token, so their unit may be wrong; check %s", fastest, slowest, in.Names.TimeUnit)
	}
}
