package summary

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/metrics"
)

// CheckTargets reports a condition that does not parse or an unknown warning,
// so that a typo is found before the run and not after it.
func CheckTargets(targets folder.Targets) error {
	var errs []error
	for _, text := range targets.Require {
		if _, err := parseCondition(text); err != nil {
			errs = append(errs, fmt.Errorf("--require %q: %w", text, err))
		}
	}
	for _, code := range targets.FailOn {
		if !slices.Contains(codes(), code) {
			errs = append(errs, fmt.Errorf("--fail-on %q: no such warning; there are %s", code, strings.Join(codes(), ", ")))
		}
	}
	return errors.Join(errs...)
}

// missed returns a sentence for each target that the run did not meet.
func missed(targets folder.Targets, s *Summary) []string {
	sentences := []string{}
	steady := &s.Windows.Steady
	if targets.HasSLO() {
		if steady.SLOAttainment == nil {
			sentences = append(sentences, "no request was attempted in the steady window, so the SLO is not shown to hold")
		} else if *steady.SLOAttainment < targets.Attainment {
			// Rounded as everywhere, but never up to the target.
			sentences = append(sentences, fmt.Sprintf("%.1f%% of requests met the SLO, and the target is %.4g%%",
				min(100**steady.SLOAttainment, 100*targets.Attainment-0.1), 100*targets.Attainment))
		}
	}
	for _, text := range targets.Require {
		c, err := parseCondition(text)
		if err == nil {
			err = c.check(steady)
		}
		if err != nil {
			sentences = append(sentences, fmt.Sprintf("%s is required, but %v", text, err))
		}
	}
	for _, code := range targets.FailOn {
		if s.Warned(code) {
			sentences = append(sentences, fmt.Sprintf("the run has the warning %s, which --fail-on names", code))
		}
	}
	return sentences
}

// A condition compares one key of a summary with a number.
type condition struct {
	key, operator string
	limit         float64
}

func parseCondition(text string) (condition, error) {
	parts := regexp.MustCompile(`^\s*([\w.]+)\s*(<=|>=|==|!=|<|>|=)\s*(\S+)\s*$`).FindStringSubmatch(text)
	if parts == nil {
		return condition{}, errors.New("write a key, one of < <= > >= == !=, and a number, as in ttft_stats_s.p90<2")
	}
	limit, err := strconv.ParseFloat(parts[3], 64)
	if err != nil || math.IsNaN(limit) {
		return condition{}, fmt.Errorf("%q is not a number; times are in seconds and ratios from 0 to 1", parts[3])
	}
	_, err = figure(&metrics.Summary{}, parts[1])
	return condition{parts[1], parts[2], limit}, err
}

func (c condition) check(s *metrics.Summary) error {
	value, err := figure(s, c.key)
	if err != nil {
		return err
	}
	if value == nil {
		return errors.New("the figure is null")
	}
	less, equal := *value < c.limit, *value == c.limit
	var holds bool
	switch c.operator {
	case "<":
		holds = less
	case "<=":
		holds = less || equal
	case ">":
		holds = !less && !equal
	case ">=":
		holds = !less
	case "!=":
		holds = !equal
	default:
		holds = equal
	}
	if !holds {
		return fmt.Errorf("it is %.6g", *value)
	}
	return nil
}

// figure looks up a dotted key in a summary's JSON, and returns nil for null.
func figure(s *metrics.Summary, key string) (*float64, error) {
	if kind, ok := strings.CutPrefix(key, "errors."); ok && slices.Contains([]metrics.ErrorKind{
		metrics.KindConnect, metrics.KindHTTP, metrics.KindStreamError, metrics.KindTruncated, metrics.KindProtocol,
		metrics.KindTimeout, metrics.KindLengthMismatch, metrics.KindContextLimit, metrics.KindClientLimit,
	}, metrics.ErrorKind(kind)) {
		return new(float64(s.Errors[metrics.ErrorKind(kind)])), nil
	}
	data, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	switch value := fastjson.MustParseBytes(data).Get(strings.Split(key, ".")...); {
	case value == nil:
		return nil, fmt.Errorf("a window's summary has no key %q", key)
	case value.Type() == fastjson.TypeObject || key == "errors":
		return nil, fmt.Errorf("%q holds several figures; name one, as in ttft_stats_s.p90 or errors.timeout", key)
	case value.Type() == fastjson.TypeNull:
		return nil, nil
	default:
		return new(value.GetFloat64()), nil
	}
}
