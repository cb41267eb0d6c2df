// Package units writes figures and tables for people, the same way everywhere.
package units

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// Unknown stands for a figure that is null.
const Unknown = "-"

// Seconds formats a time with three digits, in milliseconds below a second.
func Seconds(s float64) string {
	if math.Abs(s) < 0.9995 {
		return Number(1000*s) + " ms"
	}
	return Number(s) + " s"
}

// Number formats a figure with three digits, or as a whole number if it has more.
func Number(x float64) string {
	switch size := math.Abs(x); {
	case size >= 1e15:
		return strconv.FormatFloat(x, 'g', 3, 64)
	case size >= 99.95 || size == 0:
		return humanize.Comma(int64(math.Round(x)))
	case size >= 9.995:
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return strconv.FormatFloat(x, 'f', 2, 64)
}

// Percent formats a ratio. What is not quite all or nothing does not round to it.
func Percent(ratio float64) string {
	switch {
	case ratio > 0 && ratio < 0.0005:
		return "<0.1%"
	case ratio < 1 && ratio >= 0.9995:
		return ">99.9%"
	}
	return fmt.Sprintf("%.1f%%", 100*ratio)
}

// Count formats a whole number.
func Count[T int | int32 | int64](n T) string { return humanize.Comma(int64(n)) }

// Counted formats a count and its noun, which takes an s in the plural.
func Counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Maybe formats a figure that may be null.
func Maybe(format func(float64) string, x *float64) string {
	if x == nil {
		return Unknown
	}
	return format(*x)
}

// PercentDown spells a ratio in whole percent, and never rounds it up to a limit that it is below.
func PercentDown(ratio float64) string { return fmt.Sprintf("%.0f%%", math.Floor(100*ratio)) }

// Length spells the length of a window or of a session.
func Length(seconds float64) string {
	if seconds < 60 {
		return Seconds(seconds)
	}
	return (time.Duration(math.Round(min(seconds, 1e9))) * time.Second).String()
}

// Unix returns t as every log holds it: seconds since 1970, to the microsecond.
func Unix(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

// Times spells a factor, such as a slowdown.
func Times(x float64) string { return fmt.Sprintf("%.2fx", x) }
