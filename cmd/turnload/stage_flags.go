package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
)

// parseStages reads the values of --stage, and returns their mean rate and whole length too.
func parseStages(texts []string) (stages []folder.Stage, meanRate float64, length time.Duration, err error) {
	sessions := 0.0
	for _, text := range texts {
		rateText, durationText, _ := strings.Cut(text, ":")
		rate, rateErr := strconv.ParseFloat(strings.TrimSpace(rateText), 64)
		duration, durationErr := time.ParseDuration(strings.TrimSpace(durationText))
		if rateErr != nil || durationErr != nil || !(rate >= 0 && rate <= highestRate) || duration < time.Millisecond {
			return nil, 0, 0, fmt.Errorf("--stage %q: write a rate from 0 to %g and a duration, such as 0.5:10m", text, highestRate)
		}
		if duration > longestTime-length {
			return nil, 0, 0, fmt.Errorf("the stages must last at most %v together", longestTime)
		}
		stages = append(stages, folder.Stage{Rate: rate, DurationS: duration.Seconds()})
		sessions += rate * duration.Seconds()
		length += duration
	}
	if sessions == 0 {
		return nil, 0, 0, errors.New("some --stage needs a rate above 0")
	}
	return stages, sessions / length.Seconds(), length, nil
}
