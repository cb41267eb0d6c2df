package verdict

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/metrics"
)

// A condition compares one figure with a number, as --require does.
type condition struct {
	text, key, operator string
	limit               float64
	// err says why the text does not parse. Such a condition never holds.
	err error
}

func parseConditions(texts []string) (conditions []condition) {
	pattern := regexp.MustCompile(`^\s*([\w.]+)\s*(<=|>=|==|!=|<|>|=)\s*(\S+)\s*$`)
	for _, text := range texts {
		c := condition{text: text}
		if parts := pattern.FindStringSubmatch(text); parts == nil {
			c.err = errors.New("write a key, one of < <= > >= == !=, and a number, as in ttft_stats_s.p90<2")
		} else if limit, err := strconv.ParseFloat(parts[3], 64); err != nil || math.IsNaN(limit) {
			c.err = fmt.Errorf("%q is not a number; times are in seconds and ratios from 0 to 1", parts[3])
		} else {
			c.key, c.operator, c.limit = parts[1], parts[2], limit
		}
		conditions = append(conditions, c)
	}
	return conditions
}

// steadyKey is the key without the path to the steady window, which may be spelt out.
func (c condition) steadyKey() string { return strings.TrimPrefix(c.key, "windows.steady.") }

// limitsLatency reports a condition that a server fails by being slow. Unlike
// one on a count or a rate, it means the same for any part of a run.
func (c condition) limitsLatency() bool {
	if isAttainment(strings.TrimPrefix(c.steadyKey(), "tasks.")) {
		return strings.HasPrefix(c.operator, ">")
	}
	statistic := c.statistic()
	return statistic != "" && statistic != "count" && strings.HasPrefix(c.operator, "<")
}

// statistic returns the p90 of a key such as ttft_stats_s.p90, and "" for a key of no time.
func (c condition) statistic() string {
	if name, statistic, _ := strings.Cut(strings.TrimPrefix(c.steadyKey(), "tasks."), "."); isTime(name) {
		return statistic
	}
	return ""
}

// isTime reports the statistics of how long requests or tasks took.
func isTime(name string) bool {
	return slices.Contains([]string{
		"ttft_stats_s", "tpot_stats_s", "latency_stats_s", "itl_stats_s", "first_answer_stats_s", "time_stats_s", "model_time_stats_s", "slowdown_stats",
	}, name)
}

func isAttainment(name string) bool { return name == "slo_attainment" || name == "attainment" }

func (c condition) onTasks() bool { return strings.HasPrefix(c.steadyKey(), "tasks.") }

// onTimes reports a figure, of any window, that depends on how long requests took.
func (c condition) onTimes() bool {
	return slices.ContainsFunc(strings.Split(c.key, "."), func(name string) bool {
		return isTime(name) || isAttainment(name) || strings.HasPrefix(name, "goodput_")
	})
}

func (c condition) onRates() bool { return strings.HasSuffix(c.key, "_per_s") }

// share returns how many of the requests a condition that limitsLatency speaks of: 0.9 for a p90.
func (c condition) share() float64 {
	statistic := c.statistic()
	if percent, err := strconv.Atoi(strings.TrimPrefix(statistic, "p")); err == nil {
		return float64(percent) / 100
	}
	switch statistic {
	case "max":
		return 1
	case "mean":
		return summary.UsualTarget
	}
	return c.limit
}

// checkParts holds a condition to the run, and one that limitsLatency to each stage too.
func (c condition) checkParts(f figures) error {
	if err := cmp.Or(c.err, c.check(f)); err != nil || !c.limitsLatency() {
		return err
	}
	for _, p := range f.summary.Parts()[1:] {
		stage := &Summary{}
		stage.Windows.Steady = *p.Summary
		if err := c.check(figures{summary: stage}); err != nil && p.RequestCount > 0 {
			return fmt.Errorf("%w%s", err, inStage(p))
		}
	}
	return nil
}

func (c condition) check(f figures) error {
	// The key has been checked, so it is missing only if the object that holds it is null.
	value, err := f.lookUp(c.key)
	if err != nil || value == nil {
		return errors.New("the figure is null")
	}
	x, limit := *value, c.limit
	holds := map[string]bool{"<": x < limit, "<=": x <= limit, ">": x > limit, ">=": x >= limit, "=": x == limit, "==": x == limit, "!=": x != limit}[c.operator]
	if !holds {
		return fmt.Errorf("it is %.6g", *value)
	}
	return nil
}

// figures are what a condition may name.
type figures struct {
	summary *Summary
	// analysis is nil where only the summary matters, as for a stage.
	analysis *analysis.Analysis
}

// lookUp finds a dotted key in the steady window's summary, then in the rest
// of the summary and in the analysis. It returns nil for null.
func (f figures) lookUp(key string) (*float64, error) {
	steady := &f.summary.Windows.Steady
	if count, ok := errorCount(steady, strings.TrimPrefix(key, "windows.steady.")); ok {
		return new(float64(count)), nil
	}
	objects := []any{steady, f.summary, f.analysis}
	if key == "prefix_cache_hit_ratio" && f.analysis != nil {
		objects = objects[2:] // it has the best source
	}
	for _, object := range objects {
		// What is not finite has no JSON, and so no keys, and meets no target.
		data, _ := json.Marshal(object)
		parsed, _ := fastjson.ParseBytes(data)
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

// errorCount reads a key such as errors.timeout, http_errors.429 or retry_count. A summary leaves out those that are 0.
func errorCount(s *metrics.Summary, key string) (count int, ok bool) {
	switch object, name, _ := strings.Cut(key, "."); object {
	case "errors":
		kind := metrics.ErrorKind(name)
		return s.Errors[kind], slices.Contains([]metrics.ErrorKind{
			metrics.KindConnect, metrics.KindHTTP, metrics.KindStreamError, metrics.KindTruncated, metrics.KindProtocol,
			metrics.KindTimeout, metrics.KindLengthMismatch, metrics.KindContextLimit, metrics.KindClientLimit,
		}, kind)
	case "retry_count":
		return s.RetryCount, key == object
	case "recovered_count":
		return s.RecoveredCount, key == object
	case "http_errors":
		status, err := strconv.Atoi(name)
		return s.HTTPErrors[status], err == nil && status >= 100 && status < 600
	}
	return 0, false
}
