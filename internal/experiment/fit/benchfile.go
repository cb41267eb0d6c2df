package fit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/files"
)

const largestBenchFile = 256 << 20

var (
	errNoBenchResult = errors.New("it is no result of 'vllm bench serve', which is a JSON object with the keys completed and total_input_tokens")
	errCutOff        = errors.New("its JSON is cut off")
)

// A benchResult is what 'vllm bench serve' saves of one benchmark. Its times are in seconds, unless they say otherwise.
type benchResult struct {
	Date string `json:"date"`
	Mode string `json:"mode"`

	Rate        rate    `json:"request_rate"`
	Burstiness  float64 `json:"burstiness"` // 0 for even gaps
	Concurrency int     `json:"max_concurrency"`
	RampUp      string  `json:"ramp_up_strategy"`

	// These cover the requests that succeeded.
	Completed    int     `json:"completed"`
	InputTokens  int64   `json:"total_input_tokens"`
	OutputTokens int64   `json:"total_output_tokens"`
	MeanTTFT     float64 `json:"mean_ttft_ms"`
	MeanTPOT     float64 `json:"mean_tpot_ms"`
	Prompts      int     `json:"num_prompts"`
	Failed       *int    `json:"failed"` // older releases lack it

	// These are the server's counts of steps that checked drafts, of those drafts, and of the ones that it kept.
	DraftSteps     int64 `json:"spec_decode_num_drafts"`
	DraftTokens    int64 `json:"spec_decode_draft_tokens"`
	AcceptedTokens int64 `json:"spec_decode_accepted_tokens"`

	// With --save-detailed, these have an item for each request. A start is when it was sent, after any wait for a slot.
	Inputs  []int       `json:"input_lens"`
	Outputs []int       `json:"output_lens"`
	Starts  []float64   `json:"start_times"`
	TTFTs   []float64   `json:"ttfts"`
	Gaps    []replyGaps `json:"itls"`

	// name is its file, with its place in there if that has several. keys has the values that are no list or object.
	name string
	keys map[string]string
}

// A rate is in requests a second.
type rate float64

// UnmarshalJSON also reads "inf", which sends all requests at once.
func (r *rate) UnmarshalJSON(text []byte) error {
	value, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	if string(text) != "null" && (err != nil || !(value >= 1e-6)) {
		return fmt.Errorf(`request_rate must be a number above 0 or "inf", not %.40q`, text)
	}
	*r = rate(value)
	return nil
}

func (r rate) endless() bool { return math.IsInf(float64(r), 1) }

// replyGaps sums up the times between a reply's events, which are most of a file.
type replyGaps struct {
	count   int
	seconds float64
}

// UnmarshalJSON reads a list of seconds.
func (g *replyGaps) UnmarshalJSON(text []byte) error {
	var gaps []float64
	err := json.Unmarshal(text, &gaps)
	for _, gap := range gaps {
		g.count, g.seconds = g.count+1, g.seconds+gap
	}
	return err
}

// isJSON reports whether a file is named as a result is, or starts like one or a list of them.
func isJSON(path string) bool {
	if jsonName.MatchString(path) && !files.IsFolder(path) {
		return true
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false // a pipe can be read only once
	}
	head, _ := files.ReadHead(path, 4096) // whoever reads it next says why it cannot be
	return jsonStart.Match(head)
}

var (
	jsonStart = regexp.MustCompile(`^\s*(\{|\[\s*[{\]])`)
	jsonName  = regexp.MustCompile(`(?i)\.jsonl?(\.gz|\.zst)?$`)
)

// benchFilesIn returns the JSON files under a folder. It returns none if there is a run among them.
func benchFilesIn(dir string) (paths []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch path := filepath.Join(dir, name); {
		case err != nil:
			return fmt.Errorf("%s: %w", dir, err)
		case isRun(path):
			paths = nil
			return fs.SkipAll
		case !entry.IsDir() && jsonName.MatchString(name) && !strings.HasPrefix(entry.Name(), "."):
			paths = append(paths, path)
		}
		return nil
	})
	return paths, err
}

// readBenchResults returns the results in some files and folders, oldest first. A folder's other JSON files are passed over.
func readBenchResults(inputs []string) (results []*benchResult, err error) {
	seen := make(map[string]bool)
	for _, input := range inputs {
		paths, before := []string{input}, len(results)
		if files.IsFolder(input) {
			if paths, err = benchFilesIn(input); err != nil {
				return nil, err
			}
		}
		for _, path := range paths {
			read, err := readBenchFile(path)
			if err != nil && (path == input || !errors.Is(err, errNoBenchResult)) {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			results = append(results, read...)
		}
		if len(results) == before {
			return nil, fmt.Errorf("%s holds no result of 'vllm bench serve'", input)
		}
	}
	// 'vllm bench sweep' repeats its results in a summary.
	results = slices.DeleteFunc(results, func(b *benchResult) bool {
		key := fmt.Sprint(b.Date, b.keys["duration"], b.Completed, b.InputTokens, b.MeanTTFT, b.MeanTPOT, b.TTFTs)
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
	// Python and Rust write a date's digits in the same order.
	digits := strings.NewReplacer("-", "", ":", "", "T", "")
	slices.SortStableFunc(results, func(a, b *benchResult) int { return cmp.Compare(digits.Replace(a.Date), digits.Replace(b.Date)) })
	return results, nil
}

// readBenchFile reads results that follow each other, as --append-result leaves them, or stand in a list.
func readBenchFile(path string) (results []*benchResult, err error) {
	text, err := files.ReadHead(path, largestBenchFile+1)
	switch {
	case err != nil:
		return nil, err
	case !jsonStart.Match(text):
		return nil, errNoBenchResult
	case len(text) > largestBenchFile:
		return nil, errors.New("a file of results may have 256 MiB; save fewer requests, or leave out --save-detailed")
	}
	text = bytes.ReplaceAll(text, []byte(`"request_rate": Infinity`), []byte(`"request_rate": "inf"`))
	for _, word := range []string{"Infinity", "NaN"} { // Python writes these, which JSON lacks
		text = bytes.ReplaceAll(text, []byte(`": `+word), []byte(`": null`))
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	isList := bytes.TrimSpace(text)[0] == '['
	if isList {
		_, _ = decoder.Token() // the bracket
	}
	for !isList || decoder.More() {
		result, err := decodeBenchResult(decoder)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && len(results) > 0 {
			return nil, fmt.Errorf("result %d: %s", len(results)+1, err.Error()) // not a file to pass over
		} else if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	if _, err := decoder.Token(); isList && err != nil {
		return nil, errCutOff
	}
	for i, result := range results {
		if result.name = path; len(results) > 1 {
			result.name = fmt.Sprintf("%s, result %d", path, i+1)
		}
	}
	return results, nil
}

func decodeBenchResult(decoder *json.Decoder) (*benchResult, error) {
	var text json.RawMessage
	if err := decoder.Decode(&text); errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errCutOff
	} else if err != nil {
		return nil, err
	}
	var values map[string]json.RawMessage
	if json.Unmarshal(text, &values) != nil || values["completed"] == nil || values["total_input_tokens"] == nil {
		return nil, errNoBenchResult
	}
	result := &benchResult{keys: make(map[string]string)}
	for key, value := range values {
		if value[0] != '[' && value[0] != '{' && value[0] != 'n' {
			text := string(value)
			_ = json.Unmarshal(value, &text) // a number stays as it is written
			result.keys[strings.ToLower(key)] = strings.TrimSpace(text)
		}
	}
	err := json.Unmarshal(text, result)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s holds a JSON %.40s, where 'vllm bench serve' writes another type", wrong.Field, wrong.Value)
	}
	return result, err
}
