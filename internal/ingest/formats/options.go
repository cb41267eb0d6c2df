package formats

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/workload"
)

// Options say how to read a trace. trace.Options explains the fields.
type Options struct {
	BlockSize int      `json:"block_size,omitempty" flag:"trace-block-size" range:"1..16777216" arg:"tokens" help:"tokens that one hash id covers (default: as the trace states, or as its hash counts imply)"`
	TimeUnit  TimeUnit `json:"time_unit_ns,omitempty" flag:"time-unit" arg:"unit" help:"unit of the trace's times: s, ms, us or ns (default: the format's own)"`
	Map       []string `json:"map,omitempty" flag:"map" arg:"KEY=COLUMN,..." help:"read any CSV or JSON Lines file as native rows: KEY=COLUMN,..., such as timestamp=ts,input_length=usage.in"`
	traffic.Settings
	SkipBadRows bool `json:"skip_bad_rows,omitempty" flag:"skip-bad-rows" help:"skip rows that cannot be read, and count them"`
	Link        bool `json:"-"`

	// Names are the command's flags, unless they are set.
	Names rows.OptionNames `json:"-"`
}

func flagNames() rows.OptionNames {
	return rows.OptionNames{
		BlockSize: "--block-size", TimeUnit: "--time-unit", Link: "'trace convert --link'", Map: "--map",
		SystemFirst: "--system-first", OldReasoning: "--old-reasoning", InlineSystem: "--inline-system",
	}
}

func (in *input) checkOptions() (err error) {
	switch o := in.options; {
	case o.BlockSize < 0 || o.BlockSize > workload.MaxTokens:
		return fmt.Errorf("%s must be from 0 to %d, not %d", in.Names.BlockSize, workload.MaxTokens, o.BlockSize)
	case o.TimeUnit < 0:
		return fmt.Errorf("%s must not be negative", in.Names.TimeUnit)
	case o.OldReasoning != "" && o.OldReasoning != "keep" && o.OldReasoning != "drop":
		return fmt.Errorf("want keep or drop for %s, not %.40q", in.Names.OldReasoning, o.OldReasoning)
	case o.InlineSystem != "" && o.InlineSystem != "keep" && o.InlineSystem != "merge":
		return fmt.Errorf("want keep or merge for %s, not %.40q", in.Names.InlineSystem, o.InlineSystem)
	case o.mapping() != "":
		d, err := parseMap(o.mapping())
		if err != nil {
			return fmt.Errorf("in %s, %w", in.Names.Map, err)
		}
		in.mapped = &format{name: formatMapped, fits: d.fits, timeKey: "timestamp", unit: time.Second, decoder: d}
		in.formats = []*format{in.mapped}
	}
	return nil
}

func (o Options) mapping() string { return strings.Join(o.Map, ",") }

// A TimeUnit is the unit of a trace's times, or 0 for the format's own. It is a flag's value.
type TimeUnit time.Duration

// Set takes s, ms, us or ns.
func (u *TimeUnit) Set(name string) error {
	for _, unit := range []time.Duration{0, time.Second, time.Millisecond, time.Microsecond, time.Nanosecond} {
		if TimeUnit(unit).String() == name {
			*u = TimeUnit(unit)
			return nil
		}
	}
	return errors.New("must be s, ms, us or ns")
}

func (u TimeUnit) String() string {
	return map[time.Duration]string{time.Second: "s", time.Millisecond: "ms", time.Microsecond: "us", time.Nanosecond: "ns"}[time.Duration(u)]
}
