package setup

import (
	"fmt"
	"math"

	"github.com/turnload/turnload/internal/units"
)

// Vary names the setting that a search varies.
type Vary string

// What a search can vary.
const (
	VaryRate        Vary = "rate"
	VaryConcurrency Vary = "concurrency"
	VaryWorkers     Vary = "workers"
)

// Load returns a number that grows with the load on a worker, at a value of the setting.
func (v Vary) Load(value float64) float64 {
	if v == VaryWorkers {
		return 1 / value
	}
	return value
}

// Nearest returns the value of the setting that is nearest to a Load.
func (v Vary) Nearest(load float64) float64 {
	if v == VaryRate {
		return load
	}
	return max(1, math.Round(v.Load(load)))
}

// Within returns the value of the setting with the highest Load that is at most load.
func (v Vary) Within(load float64) float64 {
	switch v {
	case VaryConcurrency:
		return math.Floor(load)
	case VaryWorkers:
		return math.Ceil(1 / load)
	}
	return load
}

// Number formats a value of the setting.
func (v Vary) Number(value float64) string {
	if v == VaryRate {
		return fmt.Sprintf("%.3g", value)
	}
	return units.Count(int(value))
}

// Unit names what the setting counts.
func (v Vary) Unit() string {
	switch v {
	case VaryConcurrency:
		return "concurrent sessions"
	case VaryWorkers:
		return "workers"
	}
	return "sessions/s"
}

// Describe formats a value with its unit.
func (v Vary) Describe(value float64) string {
	text := v.Number(value) + " " + v.Unit()
	if v != VaryRate && value == 1 {
		return text[:len(text)-1]
	}
	return text
}
