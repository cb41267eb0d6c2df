package folder

import (
	"strconv"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// FormatVersion is the version of the folders that this release writes.
const FormatVersion = 1

// The commands that make a run.
const (
	CommandSRR    = "srr"
	CommandReplay = "replay"
)

// A Manifest is run.json: all that the records do not say. It is written before
// any load, again when the clock starts, and again at the end. It holds no secret.
type Manifest struct {
	FormatVersion int    `json:"format_version"`
	Version       string `json:"version"`
	Command       string `json:"command"`
	// CommandLine repeats the run, with a fresh salt unless one was given.
	// Its words are not quoted for a shell.
	CommandLine []string `json:"command_line"`
	Seed        int64    `json:"seed"`
	Salt        string   `json:"salt"`
	Simulated   bool     `json:"simulated"`

	Trace    Trace    `json:"trace"`
	Settings Settings `json:"settings"`
	Targets  Targets  `json:"targets"`
	// Shard is set if the run played only a part of the schedule, and Merged
	// lists the shards that a merged run was made of.
	Shard  *Shard  `json:"shard"`
	Merged []Shard `json:"merged,omitempty"`

	// A SteadyS of 0 means that the steady window lasts until the run ends.
	WarmupS float64 `json:"warmup_s"`
	SteadyS float64 `json:"steady_s"`
	DrainS  float64 `json:"drain_s"`
	Bounds

	// For srr, by the trace's own timing: the share of the long-run request
	// rate that falls in the steady window or its first stage, and the live sessions at the window's ends.
	OfferedLoadFraction *float64 `json:"offered_load_fraction"`
	ExpectedLiveAtStart float64  `json:"expected_live_at_start"`
	ExpectedLiveAtEnd   float64  `json:"expected_live_at_end"`

	// Ending is nil while the run goes on, and for ever if it was killed.
	Ending *Ending `json:"ending"`
	// Warnings are those that only the running process could know.
	Warnings []Warning `json:"warnings,omitempty"`
}

// Bounds are the planned edges of the windows. They are nil until the clock
// starts, and an end is nil if the run has no set duration.
type Bounds struct {
	RunStartUnix  *float64 `json:"run_start_unix"`
	WarmupEndUnix *float64 `json:"warmup_end_unix"`
	SteadyEndUnix *float64 `json:"steady_end_unix"`
	DrainEndUnix  *float64 `json:"drain_end_unix"`
}

// Trace identifies the workload. Its counts are after the transform.
type Trace struct {
	Name      string             `json:"name"`
	Digest    string             `json:"digest"`
	Format    string             `json:"format"`
	BlockSize int                `json:"block_size"`
	Sessions  int                `json:"sessions"`
	Requests  int                `json:"requests"`
	SpanS     float64            `json:"span_s"`
	Transform workload.Transform `json:"transform"`
}

// Settings are the choices of a run, as it resolved them.
type Settings struct {
	// Rate is the sessions a second of an srr run, over all shards.
	Rate        float64 `json:"rate"`
	WarmStart   bool    `json:"warm_start"`
	Dispatch    string  `json:"dispatch"`
	Concurrency int     `json:"concurrency"`
	// Stages, if any, fill the steady window in order, and Rate is their mean.
	Stages []Stage `json:"stages,omitempty"`
	// FromS and ToS, unless 0, bound the part of the trace that was played, and count from its start.
	FromS  float64 `json:"from_s,omitempty"`
	ToS    float64 `json:"to_s,omitempty"`
	Copies int     `json:"copies,omitempty"`
	// Virtual reports that the simulator ran in virtual time, from 1 January 2000 on.
	Virtual bool `json:"virtual,omitempty"`

	// GPUs is how many the user says the cluster has, or 0.
	GPUs int `json:"gpus,omitempty"`

	Endpoints []string `json:"endpoints"`
	// Simulator holds the flags of the built-in simulator, if the run started it.
	Simulator []string `json:"simulator"`
	// Cluster is the simulator or the proxy that the run started, if any.
	Cluster    *cluster.Config `json:"cluster,omitempty"`
	API        string          `json:"api"`
	Server     string          `json:"server"`
	Model      string          `json:"model"`
	MaxContext int             `json:"max_context"`
	VocabSize  int             `json:"vocab_size"`
	Tools      int             `json:"tools,omitempty"`
	// HeaderNames lists the extra headers; their values are secret.
	HeaderNames   []string `json:"header_names"`
	ExtraBody     string   `json:"extra_body"`
	SessionHeader string   `json:"session_header"`
	EchoHeader    string   `json:"echo_header"`
	WorkerHeader  string   `json:"worker_header"`
	Scrape        []string `json:"scrape"`

	TimeoutS       float64  `json:"timeout_s"`
	MaxRequestRate float64  `json:"max_request_rate"`
	MaxErrorRate   *float64 `json:"max_error_rate,omitempty"`
	FeedReplies    bool     `json:"feed_replies"`
	HashIDs        bool     `json:"hash_ids"`
	SkipOverlong   bool     `json:"skip_overlong"`
}

// A Stage is a part of the steady window with a session rate of its own.
type Stage struct {
	Rate      float64 `json:"rate"`
	DurationS float64 `json:"duration_s"`
}

// Targets are what the user asked the run to meet.
type Targets struct {
	SLO metrics.SLO `json:"slo"`
	// Attainment is the share of requests that must meet the SLO, if there is one.
	Attainment float64 `json:"slo_target"`
	// Require holds conditions on the steady summary, such as "ttft_stats_s.p90<2".
	Require []string `json:"require"`
	// FailOn holds the codes of warnings that must not appear.
	FailOn []string `json:"fail_on"`
}

// HasSLO reports whether any latency limit is set.
func (t Targets) HasSLO() bool { return t.SLO != (metrics.SLO{}) }

// A Shard plays the arrivals whose number is Index modulo Count.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// An Ending says how a run ended.
type Ending struct {
	Unix        float64 `json:"t_unix"`
	Interrupted bool    `json:"interrupted"`
	// Stop says in a word why the run stopped early, if it did, and Cause in a
	// sentence. The first release wrote no Stop.
	Stop  Stop   `json:"stop,omitempty"`
	Cause string `json:"cause,omitempty"`
	// PlannedTurns is, for srr, how many turns of the run's arrivals the trace's
	// own timing puts in the steady window.
	PlannedTurns int `json:"planned_steady_turns,omitempty"`
	// PlannedGrowth is how many more of those arrivals that timing leaves alive at the window's end than at its start.
	PlannedGrowth *int `json:"planned_live_growth,omitempty"`
	// SimLatenessP99S is how late the built-in simulator's steps ran.
	SimLatenessP99S *float64 `json:"sim_lateness_p99_s,omitempty"`
}

// Broken reports whether the run gave up or failed. A nil Ending tells nothing.
func (e *Ending) Broken() bool { return e != nil && (e.Stop == StopGaveUp || e.Stop == StopFailed) }

// A Stop is a reason for which a run ends early.
type Stop string

// The reasons.
const (
	StopInterrupted Stop = "interrupted" // by a signal
	StopGaveUp      Stop = "gave_up"     // too many requests failed, or missed their targets
	StopFailed      Stop = "failed"      // anything else, such as a full disk or the death of its simulator
)

// A Warning names a figure that may mislead, and says what to do.
type Warning struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Start sets the bounds for a run whose clock starts at the given time.
func (m *Manifest) Start(at time.Time) {
	after := func(seconds float64) *float64 { return new(units.Unix(at.Add(Duration(seconds)))) }
	m.Bounds = Bounds{RunStartUnix: after(0), WarmupEndUnix: after(m.WarmupS)}
	if m.SteadyS > 0 {
		m.SteadyEndUnix, m.DrainEndUnix = after(m.WarmupS+m.SteadyS), after(m.WarmupS+m.SteadyS+m.DrainS)
	}
}

// TimeScale returns the factor on the times of the run's own simulator, or 0 if it had none.
func (m *Manifest) TimeScale() float64 {
	if c := m.Settings.Cluster; c != nil && c.Simulator != nil {
		return c.Simulator.Engine.Cost.Scale
	}
	// The first release kept only the simulator's flags.
	for _, flag := range m.Settings.Simulator {
		if text, ok := strings.CutPrefix(flag, "--time-scale="); ok {
			scale, _ := strconv.ParseFloat(text, 64) // the flag was parsed before it was kept
			return scale
		}
	}
	return 0
}

// Share returns the part of the whole schedule that the run played.
func (m *Manifest) Share() float64 {
	switch {
	case m.Shard != nil:
		return 1 / float64(m.Shard.Count)
	case len(m.Merged) > 0:
		return float64(len(m.Merged)) / float64(m.Merged[0].Count)
	}
	return 1
}

// Duration turns seconds into a Duration, to the microsecond.
func Duration(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(time.Microsecond)
}
