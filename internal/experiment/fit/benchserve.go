package fit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// FromBenchServe reads the results that 'vllm bench serve' has saved in some files and folders.
// It takes those in which each key that where names, as KEY=VALUE, has one of the values given for it.
func FromBenchServe(inputs, where []string) (*Measurement, error) {
	results, err := readBenchResults(inputs)
	if err != nil {
		return nil, err
	}
	m := &Measurement{wholeWorker: true}
	if results, err = m.pickSetUp(results, where); err != nil {
		return nil, err
	}
	var earlier []int // the longest prompt that had each place in a benchmark
	means, failed := 0, 0
	for _, b := range results {
		load, places, err := b.load(mostRequests / len(results))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", b.name, err)
		}
		earlier = load.mayRepeat(earlier, places)
		m.Loads, failed = append(m.Loads, load), failed+b.failures()
		if !b.detailed() {
			means, m.concurrency = means+1, max(m.concurrency, min(b.Concurrency, b.Completed))
		}
	}
	if err := m.holdOutBenchmarks(results); err != nil {
		return nil, err
	}
	m.takeSpeculation(results)

	m.Source = units.Counted(len(results), "result") + " of vllm bench serve in " + filepath.Base(inputs[0])
	if len(inputs) > 1 {
		m.Source += " and " + units.Counted(len(inputs)-1, "other")
	}
	if len(where) > 0 {
		m.Source += " where " + strings.Join(where, ",")
	}
	if m.onlyMeans = means == len(results); means > 0 {
		m.Notes = append(m.Notes, fmt.Sprintf("%d of the results have only means. With --save-detailed, a fit gets each request's lengths and times.", means))
	}
	if failed > 0 {
		m.Notes = append(m.Notes, fmt.Sprintf("The fit leaves out %s that failed.", units.Counted(failed, "request")))
	}
	m.Notes = append(m.Notes, "The results are taken for one worker's, with prompts that share no prefix. "+
		"A router, --random-prefix-len or a data set with shared prefixes makes this profile too fast.")
	return m, nil
}

// benchKey matches the keys that describe a benchmark. The others, such as those of --metadata, may describe the worker.
var benchKey = regexp.MustCompile(`^(date|label|seed|num_prompts|request_rate|burstiness|max_concurren.*|duration|completed|failed|run_number|rtfx|` +
	`(total|spec_decode|probe|ramp_up|random|max_output)_.*|.*_(ms|throughput|goodput))$`)

// pickSetUp returns the results that meet the conditions in where, which must be of one worker.
func (m *Measurement) pickSetUp(results []*benchResult, where []string) (picked []*benchResult, err error) {
	t := tableOfKeys(results, func(string) bool { return true })
	if err := t.filter(where); err != nil {
		return nil, err
	}
	shapes := make(map[string]bool)
	for _, r := range t.rows {
		b := results[r.line]
		picked, shapes[fmt.Sprintln(b.Completed, b.InputTokens, b.OutputTokens, b.Concurrency, b.Rate)] = append(picked, b), true
	}
	switch models, mixed := t.values("model_id"), tableOfKeys(picked, func(key string) bool { return !benchKey.MatchString(key) }).setUpColumns(); {
	case len(models) > 1:
		return nil, errors.New("the results are of several models, " + listed(models) + "; pick one with --where model_id=NAME")
	case len(shapes) < len(picked) && mixed != "":
		return nil, errors.New("the results are of several set-ups, which differ in " + mixed + "; pick one with --where KEY=VALUE,...")
	case len(picked) > mostPoints:
		return nil, fmt.Errorf("a fit takes up to %d results, not %s; pick some with --where", mostPoints, units.Count(len(picked)))
	case mixed != "":
		m.Notes = append(m.Notes, "The results are fitted as one worker, though they differ in "+mixed+". --where picks one set-up.")
	}
	return picked, nil
}

// tableOfKeys returns a table of some keys, in which a row's line is the index of its result.
func tableOfKeys(results []*benchResult, wanted func(key string) bool) *table {
	const mostKeys = 200
	keys := make(map[string]bool)
	for _, b := range results {
		for key := range b.keys {
			if wanted(key) {
				keys[key] = true
			}
		}
	}
	t := &table{columns: slices.Sorted(maps.Keys(keys))[:min(len(keys), mostKeys)]}
	for i, b := range results {
		r := row{line: i}
		for _, key := range t.columns {
			r.cells = append(r.cells, b.keys[key])
		}
		t.rows = append(t.rows, r)
	}
	return t
}

// holdOutBenchmarks holds out the heaviest benchmarks, since predictions mostly reach beyond them.
func (m *Measurement) holdOutBenchmarks(results []*benchResult) error {
	if len(results) < fewestPoints {
		for i, load := range m.Loads {
			if len(load.Observations) < fewestObserved {
				return fmt.Errorf("%s: a fit needs %d results, or %d requests in each with the start_times of --save-detailed", results[i].name, fewestPoints, fewestObserved)
			}
			load.holdOutLastThird()
		}
		m.Check = "the error of the means on the last third of each benchmark's requests, by a fit of the rest"
		return nil
	}
	byLoad := func(a, b *benchResult) int {
		return cmp.Or(cmp.Compare(a.Rate, b.Rate), cmp.Compare(a.slots(), b.slots()))
	}
	heaviest := slices.MaxFunc(results, byLoad)
	// Without a limit, the count of requests says nothing about a load that comes at a rate.
	isHeaviest := func(b *benchResult) bool {
		return b.Rate == heaviest.Rate && (b.slots() == heaviest.slots() || !b.Rate.endless() && b.Concurrency == heaviest.Concurrency)
	}
	varies := stats.Count(results, isHeaviest) < len(results)
	switch {
	case !varies:
		m.Check = "the median error of every third benchmark, by a fit of the others"
		m.Notes = append(m.Notes, "All benchmarks have one concurrency and rate, so the error says nothing about others.")
	case heaviest.Rate.endless():
		m.Check = fmt.Sprintf("the median error of the benchmarks at concurrency %d, by a fit of the others", heaviest.slots())
	default:
		m.Check = fmt.Sprintf("the median error of the benchmarks at %v requests a second, by a fit of the others", heaviest.Rate)
	}
	for i, load := range m.Loads {
		for j := range load.Observations {
			load.Observations[j].HeldOut = varies && isHeaviest(results[i]) || !varies && i%3 == 2
		}
	}
	return nil
}

// takeSpeculation takes the drafts of a step, and the tokens that it yields, from the server's counters.
func (m *Measurement) takeSpeculation(results []*benchResult) {
	var steps, drafts, accepted float64
	for _, b := range results {
		steps, drafts, accepted = steps+float64(b.DraftSteps), drafts+float64(b.DraftTokens), accepted+float64(b.AcceptedTokens)
	}
	if steps > 0 && drafts > 0 {
		// The last steps of a reply check fewer drafts.
		m.Speculation = engine.Speculation{Drafts: int(min(math.Ceil(drafts/steps), 1e6)), Accepted: math.Round(100*(1+accepted/steps)) / 100}
	}
}
