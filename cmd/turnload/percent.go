package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A percent is a flag's share, written as "10%" and held as 0.1.
type percent float64

func (p *percent) Set(text string) error {
	// Without its sign, 0.1 could mean 10% or 0.1%.
	digits, signed := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if err != nil || !(value >= 0) || math.IsInf(value, 0) || (!signed && value != 0) {
		return errors.New("write a percentage, such as 10%")
	}
	*p = percent(value / 100)
	return nil
}

func (p *percent) String() string { return fmt.Sprintf("%.6g%%", 100*float64(*p)) }
func (p *percent) Type() string   { return "percent" }
