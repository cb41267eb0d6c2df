// Package sizing holds the answer of 'turnload size', which is size.json, and the prices that it rests on.
package sizing

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/workload/describe"
)

// The files in the folder of an answer.
const (
	AnswerFile = "size.json"
	PageFile   = "size.html"
	TrialsFile = "size_trials.jsonl"
)

// An Answer ranks set-ups by what they cost at the count of workers that holds the targets.
type Answer struct {
	FormatVersion int    `json:"format_version"`
	Simulated     bool   `json:"simulated"`
	Complete      bool   `json:"complete"`
	Folder        string `json:"folder"`
	Question

	// Setups has the best first.
	Setups   []Setup    `json:"setups"`
	Rejected []Rejected `json:"rejected"`

	// These are for the best set-up, and missing where the search did not come to them.
	WithOneSpare *Variant  `json:"with_one_spare"`
	Routers      []Variant `json:"routers"`
	API          *APICost  `json:"api"`
	Commands     *Commands `json:"commands"`

	// Notes say what was assumed, each in a sentence.
	Notes []string `json:"notes"`
	// Trials counts those that the answer rests on, and ReusedTrials those of them that an earlier search had made.
	Trials       int `json:"trials"`
	ReusedTrials int `json:"reused_trials"`
}

// A Question is what all set-ups of an answer share.
type Question struct {
	Trace    string             `json:"trace"`
	Rate     float64            `json:"rate"`
	UsersDay *describe.UsersDay `json:"users_day"`
	Targets  setup.Targets      `json:"targets"`
	Survive  int                `json:"survive"`
	Events   []cluster.Event    `json:"events,omitempty"`
	WarmupS  float64            `json:"warmup_s"`
	SteadyS  float64            `json:"steady_s"`
	// HostPrice is for a GiB of host memory an hour.
	HostPrice *float64 `json:"host_price"`
}

// A Choice is a set-up but for its count of workers.
type Choice struct {
	Name string `json:"name"`
	// GPUType is "" for an EngineProfile that names no GPU.
	GPUType       string `json:"gpu_type"`
	EngineProfile string `json:"engine_profile"`
	GPUsPerWorker int    `json:"gpus_per_worker"`
	// KVCacheDType is "" for a worker without a model.
	KVCacheDType string `json:"kv_cache_dtype"`
	// HostGiB is for all ranks of a worker.
	HostGiB       float64 `json:"host_gib"`
	Policy        string  `json:"policy"`
	Disaggregated bool    `json:"disaggregated"`
	// GPUPrice is for an hour.
	GPUPrice *float64 `json:"gpu_price"`
}

// Hardware returns the GPU, or else the profile, by the name that --price gives it.
func (c *Choice) Hardware() string { return cmp.Or(c.GPUType, ProfileName(c.EngineProfile)) }

// SharesWorker reports whether two set-ups rest on one model of a worker, and so share its error.
func (c *Choice) SharesWorker(other *Choice) bool {
	return c.GPUType == other.GPUType && c.EngineProfile == other.EngineProfile && c.GPUsPerWorker == other.GPUsPerWorker && c.KVCacheDType == other.KVCacheDType
}

// ProfileName returns the name of a file without its ending.
func ProfileName(path string) string {
	return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
}

// A Size is a count of workers, spares included, and what it costs. A colocated set-up has no prefill or decode workers.
type Size struct {
	Workers          int      `json:"workers"`
	SpareWorkers     int      `json:"spare_workers"`
	PrefillWorkers   int      `json:"prefill_workers"`
	DecodeWorkers    int      `json:"decode_workers"`
	GPUs             int      `json:"gpus"`
	CostPerMonth     *float64 `json:"cost_per_month"`
	CostPerUserMonth *float64 `json:"cost_per_user_month"`
}

// Rank returns what orders sizes: the cost, or without prices the GPUs.
func (s *Size) Rank() float64 {
	if s.CostPerMonth == nil {
		return float64(s.GPUs)
	}
	return *s.CostPerMonth
}

// A Setup is a choice with the fewest workers that hold the targets.
type Setup struct {
	Choice
	Count
	// Low and High are in GPUs. High is nil if no count is shown to do on a slower worker, and both are if they were not looked for.
	Low  *int `json:"low"`
	High *int `json:"high"`
	// Confirmed reports that the trials show the targets to hold, at 90% confidence.
	Confirmed bool     `json:"confirmed"`
	HitRatio  *float64 `json:"prefix_cache_hit_ratio"`
	Limit     Limit    `json:"limit"`
	// Tie says what keeps the set-up from being told from the best, if anything does.
	Tie Tie `json:"tie"`

	Worker *worker.Basis  `json:"worker"`
	Margin *worker.Margin `json:"margin"`
	// Args follow 'turnload srr'. With LossArgs too, the run loses its spares.
	Args     []string `json:"args"`
	LossArgs []string `json:"loss_args"`
	// Counts lists all that were tried, in rising order.
	Counts []Count `json:"counts"`
}

// A Count is a size and how its trials did. Attainment is that of requests or of tasks, whichever is lower.
type Count struct {
	Size
	Attainment float64 `json:"attainment"`
	Trials     int     `json:"trials"`
	// Failure says what else went wrong in one of them, if anything.
	Failure string `json:"failure,omitempty"`
}

// A Limit is what makes requests miss near the edge of what a set-up holds.
type Limit string

// The limits.
const (
	NoLimit      Limit = "none" // the fewest workers that there can be are enough
	CacheLimit   Limit = "cache"
	RoutingLimit Limit = "routing"
	PrefillLimit Limit = "prefill"
	PoolLimit    Limit = "kv_pool"
	DecodeLimit  Limit = "decode"
	UnknownLimit Limit = "unknown"
)

// A Tie is the uncertainty within which two set-ups may cost the same.
type Tie string

// The ties.
const (
	NoTie       Tie = ""
	NoiseTie    Tie = "noise"
	WorkerError Tie = "worker_error"
)

// A Rejected set-up cannot run, cannot hold the targets, or costs too much.
type Rejected struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// A Variant is the best set-up with one change. It has a Size, or else the Reason why none does.
type Variant struct {
	Name string `json:"name"`
	*Size
	Reason string `json:"reason,omitempty"`
}

// Commands are lines for a shell. Serve has one for each role, and Check the real run, the virtual one and their comparison.
type Commands struct {
	Serve  []string `json:"serve"`
	Router []string `json:"router"`
	// Fit is "" for a worker whose fit covers the load.
	Fit   string   `json:"fit"`
	Check []string `json:"check"`
}

// IsFolder reports whether a folder holds an answer.
func IsFolder(dir string) bool { return files.Exists(filepath.Join(dir, AnswerFile)) }

// Read returns the answer in a folder.
func Read(dir string) (*Answer, error) {
	path := filepath.Join(dir, AnswerFile)
	answer, err := folder.ReadJSON[Answer](path)
	if err != nil {
		return nil, err
	}
	if answer.FormatVersion < 1 || slices.ContainsFunc(answer.Setups, func(s Setup) bool { return s.Workers < 1 || s.GPUs < 1 }) {
		return nil, errors.New(path + " is no answer of 'turnload size'")
	}
	answer.Folder = dir
	return &answer, nil
}
