package report

import (
	"math"
	"slices"
	"strconv"

	"github.com/turnload/turnload/metrics"
)

// A chart is drawn by uPlot. Without Levels, each series has x values of its own, in rising order.
type chart struct {
	X      axis     `json:"x"`
	Y      axis     `json:"y"`
	Series []series `json:"series"`
	Bands  []band   `json:"bands,omitempty"`
	// Levels are the buckets of a chart over time, for ever closer zooms.
	Levels []level `json:"levels,omitempty"`
	// Counted says what the requests that a level counts did.
	Counted string `json:"counted,omitempty"`
	// Timed charts share their range of x, which is the run's time, and their cursor.
	Timed bool `json:"timed,omitempty"`
	// Choices take the place of Series, one at a time.
	Choices []choice `json:"choices,omitempty"`
	// Sessions take their place too.
	Sessions *sessions `json:"sessions,omitempty"`
}

// A level is a grid, with the requests in each bucket if the chart is about requests.
type level struct {
	grid
	Counts []int `json:"counts,omitempty"`
	// Sparse marks buckets that are shorter than the time between a gauge's readings.
	Sparse bool `json:"sparse,omitempty"`
}

// A choice is the series of one worker.
type choice struct {
	Name   string   `json:"name"`
	Worker string   `json:"worker"`
	Series []series `json:"series"`
}

type axis struct {
	Label string `json:"label"`
	Log   bool   `json:"log,omitempty"`
	// Clock marks seconds from the start of a run.
	Clock bool `json:"clock,omitempty"`
	// Origin, if it is not 0, is the Unix time of that start, and makes the labels times of day in UTC.
	Origin float64 `json:"origin,omitempty"`
	// Max fixes the upper end, if it is not 0.
	Max float64 `json:"max,omitempty"`
	// Limit, if it is not 0, is a target, and drawn as a line.
	Limit float64 `json:"limit,omitempty"`
}

// constantLimits leaves out a limit that grows with the input, which is no line in a chart.
func constantLimits(slo metrics.SLO) metrics.SLO {
	if slo.PrefillRate > 0 {
		slo.TTFTS = 0
	}
	return slo
}

// The styles of a series beside the plain line.
const (
	dots    = "dots"
	joined  = "joined" // dots with straight lines between them
	dashed  = "dashed"
	stacked = "stacked" // an area on top of the series before it
)

type series struct {
	Name  string `json:"name"`
	Style string `json:"style,omitempty"`
	// Colour indexes the palette, or is one of the constants.
	Colour int    `json:"colour"`
	X      floats `json:"x,omitempty"`
	Y      floats `json:"y,omitempty"`
	// Levels take the place of X and Y, one for each of the chart's.
	Levels []bucketValues `json:"levels,omitempty"`
}

// bucketValues has a value for each bucket, which is NaN where that holds nothing.
// A gauge's is the mean of its readings, and has their Peak beside it.
type bucketValues struct {
	Y    floats `json:"y"`
	Peak floats `json:"peak,omitempty"`
}

func (s *series) hasValue() bool {
	values := s.Y
	if s.Levels != nil {
		values = s.Levels[0].Y
	}
	return slices.ContainsFunc(values, func(y float64) bool { return !math.IsNaN(y) })
}

// The colours that have a meaning.
const (
	grey = -1
	red  = -2
)

func (s *series) add(x, y float64) { s.X, s.Y = append(s.X, x), append(s.Y, y) }

// justAfter returns x, or a hair beyond last if that is more: uPlot keeps one point for each x.
func justAfter(last, x float64) float64 { return max(x, last*(1+2e-7)) }

// A band names a range of x, and shades it unless it is Outlined.
type band struct {
	Name     string  `json:"name"`
	From     float64 `json:"from"`
	To       float64 `json:"to"`
	Outlined bool    `json:"outlined,omitempty"`
}

// floats are written with eight digits, and as null where they are not finite.
type floats []float64

func (f floats) MarshalJSON() ([]byte, error) {
	text := []byte{'['}
	for i, x := range f {
		if i > 0 {
			text = append(text, ',')
		}
		if math.IsNaN(x) || math.IsInf(x, 0) {
			text = append(text, "null"...)
		} else {
			text = strconv.AppendFloat(text, x, 'g', 8, 64)
		}
	}
	return append(text, ']'), nil
}

// plot returns a panel with a chart, less its series without a point. If none
// is left, the panel says what is missing.
func plot(title, missing string, c chart) panel {
	all := c.Series
	c.Series = nil
	for _, s := range all {
		if s.hasValue() {
			s.Name = clip(plain(s.Name), 60)
			c.Series = append(c.Series, s)
		}
	}
	if c.Series == nil {
		return panel{Title: title, Missing: missing}
	}
	return panel{Title: title, Chart: &c}
}
