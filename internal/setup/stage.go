package setup

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// The bounds of --rate and --duration, which hold for stages and searches too.
const (
	lowestRate, highestRate = 1e-6, 1e6
	longestTime             = 365 * 24 * time.Hour
)

// A Stage is a part of the steady window with a session rate of its own.
type Stage struct {
	Rate      float64 `json:"rate"`
	DurationS float64 `json:"duration_s"`
}

// Set parses RATE:DURATION.
func (s *Stage) Set(text string) error {
	rateText, durationText, _ := strings.Cut(text, ":")
	rate, rateErr := strconv.ParseFloat(strings.TrimSpace(rateText), 64)
	length, durationErr := time.ParseDuration(strings.TrimSpace(durationText))
	if rateErr != nil || durationErr != nil || !(rate >= 0 && rate <= highestRate) || length < time.Millisecond {
		return fmt.Errorf("write a rate from 0 to %g and a duration, such as 0.5:10m", highestRate)
	}
	*s = Stage{rate, length.Seconds()}
	return nil
}

func (s Stage) String() string { return fmt.Sprint(s.Rate, ":", duration(s.DurationS)) }

// resolveStages has the stages stand in for --rate and --duration.
func (s *Setup) resolveStages() error {
	if len(s.Stages) == 0 {
		return nil
	}
	if s.IsGiven("rate", "duration") {
		return errors.New("--stage gives the rates and the duration; leave out --rate and --duration")
	}
	sessions, length := 0.0, time.Duration(0)
	for _, stage := range s.Stages {
		if stage.DurationS > (longestTime - length).Seconds() {
			return fmt.Errorf("the stages must last at most %v together", longestTime)
		}
		sessions += stage.Rate * stage.DurationS
		length += duration(stage.DurationS)
	}
	s.Rate, s.SteadyS = sessions/length.Seconds(), length.Seconds()
	return refuseIf(sessions == 0, "some --stage needs a rate above 0")
}
