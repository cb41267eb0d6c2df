package formats

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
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

// maxClock bounds a time as written: about 146 years either side of the
// origin, which leaves room to add and subtract.
const maxClock time.Duration = 1 << 62

// errOutOfRange is in the error for a time that suggests a wrong unit.
var errOutOfRange = errors.New("out of range")

// parseUnits reads a number of units. It keeps the fraction apart, because a
// float64 of seconds since 1970 has no room for nanoseconds.
func parseUnits(text string, unit time.Duration) (time.Duration, error) {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(number) {
		return 0, fmt.Errorf("want a number, not %.40q", text)
	}
	if math.Abs(number*float64(unit)) >= float64(maxClock) {
		return 0, fmt.Errorf("%.40s times %v is %w", text, unit, errOutOfRange)
	}
	digits, _, _ := strings.Cut(text, ".")
	whole, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || strings.ContainsAny(text, "eE") {
		return time.Duration(math.Round(number * float64(unit))), nil //nolint:nilerr // not plain digits
	}
	fraction, _ := strconv.ParseFloat("0"+text[len(digits):], 64)
	return time.Duration(whole)*unit + time.Duration(math.Round(math.Copysign(fraction, number)*float64(unit))), nil
}

// parseInstant reads a number of units, or a date and time, which is UTC unless it says otherwise.
func parseInstant(text string, unit time.Duration) (time.Duration, error) {
	if !strings.Contains(text, ":") {
		return parseUnits(text, unit)
	}
	// Only the year-first order is safe: 01/02/2024 could be either month.
	spelled := strings.Replace(strings.ReplaceAll(strings.TrimSuffix(text, " UTC"), "/", "-"), "T", " ", 1)
	for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
		if date, err := time.Parse("2006-1-2 15:04:05"+zone, spelled); err == nil {
			if at := date.Sub(time.Unix(0, 0)); at.Abs() < maxClock {
				return at, nil
			}
			return 0, fmt.Errorf("%.40q is out of range", text)
		}
	}
	return 0, fmt.Errorf("want a number, or a date with the year first and seconds, like 2023-11-16 18:15:46.68, not %.40q", text)
}
