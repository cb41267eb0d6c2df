package setup

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A Percent is a share, written as "10%" and held as 0.1.
type Percent float64

// Set parses a percentage.
func (p *Percent) Set(text string) error {
	// Without its sign, 0.1 could mean 10% or 0.1%.
	digits, signed := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if err != nil || !(value >= 0) || math.IsInf(value, 0) || (!signed && value != 0) {
		return errors.New("write a percentage, such as 10%")
	}
	*p = Percent(value / 100)
	return nil
}

func (p Percent) String() string { return fmt.Sprintf("%.12g%%", 100*float64(p)) }

// Type names the value in --help.
func (Percent) Type() string { return "percent" }
