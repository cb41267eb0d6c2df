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

// An Axis relates the values of a setting to the load on a worker.
type Axis struct {
	Vary Vary
	// Lost workers are among those that are varied, and carry none of it.
	Lost int
}

// Load returns a number that grows with the load on a worker, at a value of the setting.
func (a Axis) Load(value float64) float64 {
	if a.Vary == VaryWorkers {
		return 1 / (value - float64(a.Lost))
	}
	return value
}

// Nearest returns the value of the setting that is nearest to a Load.
func (a Axis) Nearest(load float64) float64 {
	switch a.Vary {
	case VaryConcurrency:
		return max(1, math.Round(load))
	case VaryWorkers:
		return max(1, math.Round(1/load)) + float64(a.Lost)
	}
	return load
}

// Within returns the value of the setting with the highest Load that is at most load.
func (a Axis) Within(load float64) float64 {
	switch a.Vary {
	case VaryConcurrency:
		return math.Floor(load)
	case VaryWorkers:
		return math.Ceil(1/load) + float64(a.Lost)
	}
	return load
}

// IsFewest reports a count of workers that leaves only one.
func (a Axis) IsFewest(value float64) bool { return a.Vary == VaryWorkers && a.Load(value) >= 1 }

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
