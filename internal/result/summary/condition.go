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

// A condition compares one figure with a number.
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
	return condition{parts[1], parts[2], limit}, nil
}

// steadyKey is the key without the path to the steady window, which may be spelt out.
func (c condition) steadyKey() string { return strings.TrimPrefix(c.key, "windows.steady.") }

// limitsLatency reports a condition that a server fails by being slow. Unlike
// one on a count or a rate, it means the same for any part of a run.
func (c condition) limitsLatency() bool {
	if c.steadyKey() == "slo_attainment" {
		return strings.HasPrefix(c.operator, ">")
	}
	_, statistic := c.requestTime()
	return statistic != "" && statistic != "count" && strings.HasPrefix(c.operator, "<")
}

// requestTime splits a key such as ttft_stats_s.p90 into the time and its statistic. Both are "" for other keys.
func (c condition) requestTime() (name, statistic string) {
	name, statistic, _ = strings.Cut(c.steadyKey(), "_stats_s.")
	if !slices.Contains([]string{"ttft", "tpot", "latency", "itl", "first_answer"}, name) {
		return "", ""
	}
	return name, statistic
}

// share returns how many of the requests a condition that limitsLatency speaks of: 0.9 for a p90.
func (c condition) share() float64 {
	_, statistic := c.requestTime()
	if percent, err := strconv.Atoi(strings.TrimPrefix(statistic, "p")); err == nil {
		return float64(percent) / 100
	}
	switch statistic {
	case "max":
		return 1
	case "mean":
		return usualTarget
	}
	return c.limit
}

// These match the keys of conditions.
const (
	onTimes = `\b((ttft|tpot|latency|itl|first_answer)_stats_s\.|slo_attainment|goodput_)`
	onRates = `_per_s\b`
)

// requires returns the conditions that match a pattern.
func requires(targets folder.Targets, pattern string) (texts []string) {
	for _, text := range targets.Require {
		if regexp.MustCompile(pattern).MatchString(text) {
			texts = append(texts, text)
		}
	}
	return texts
}

// judgesSpeed reports whether some target is about times or rates, and not only about counts.
func judgesSpeed(targets folder.Targets) bool {
	return targets.HasSLO() || requires(targets, onTimes+"|"+onRates) != nil
}

// conditions returns those that parse. CheckTargets has refused the others.
func conditions(targets folder.Targets) (parsed []condition) {
	for _, text := range targets.Require {
		if c, err := parseCondition(text); err == nil {
			parsed = append(parsed, c)
		}
	}
	return parsed
}

func (c condition) check(s *Summary, explained Explained) error {
	// The key has been checked, so it can only be missing with the analysis.
	value, err := figure(s, explained, c.key)
	if err != nil || value == nil {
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

// figure looks up a dotted key in the steady window's summary, then in the rest
// of the summary and in the analysis. It returns nil for null.
func figure(s *Summary, explained Explained, key string) (*float64, error) {
	steady := &s.Windows.Steady
	if count, ok := errorCount(steady, key); ok {
		return new(float64(count)), nil
	}
	objects := []json.RawMessage{encode(steady), encode(s), explained.Figures}
	if key == "prefix_cache_hit_ratio" && explained.Figures != nil {
		objects = objects[2:] // it has the best source
	}
	for _, object := range objects {
		parsed, _ := fastjson.ParseBytes(object) // nil has no keys
		switch value := parsed.Get(strings.Split(key, ".")...); {
		case value == nil:
		case value.Type() == fastjson.TypeObject || key == "errors" || key == "http_errors":
			return nil, fmt.Errorf("%q holds several figures; name one, as in ttft_stats_s.p90 or errors.timeout", key)
		case value.Type() == fastjson.TypeNull:
			return nil, nil
		case value.Type() == fastjson.TypeNumber:
			return new(value.GetFloat64()), nil
		default:
			return nil, fmt.Errorf("%q is not a number", key)
		}
	}
	return nil, fmt.Errorf("a window's summary has no key %q, and neither has the analysis", key)
}

// errorCount reads a key such as errors.timeout or http_errors.429. A summary leaves out those that are 0.
func errorCount(s *metrics.Summary, key string) (count int, ok bool) {
	switch object, name, _ := strings.Cut(key, "."); object {
	case "errors":
		kind := metrics.ErrorKind(name)
		return s.Errors[kind], slices.Contains([]metrics.ErrorKind{
			metrics.KindConnect, metrics.KindHTTP, metrics.KindStreamError, metrics.KindTruncated, metrics.KindProtocol,
			metrics.KindTimeout, metrics.KindLengthMismatch, metrics.KindContextLimit, metrics.KindClientLimit,
		}, kind)
	case "http_errors":
		status, err := strconv.Atoi(name)
		return s.HTTPErrors[status], err == nil && status >= 100 && status < 600
	}
	return 0, false
}

// encode returns nil for figures that are not finite, which then meet no target.
func encode[T any](figures *T) json.RawMessage {
	data, _ := json.Marshal(figures)
	return data
}
