package formats

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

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

// appendSeconds writes a time that is not negative so that parseUnits reads it back exactly.
func appendSeconds(dst []byte, d time.Duration) []byte {
	dst = fmt.Appendf(dst, "%d.%09d", int64(d/time.Second), int64(d%time.Second))
	return bytes.TrimSuffix(bytes.TrimRight(dst, "0"), []byte("."))
}
