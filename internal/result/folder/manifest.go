package folder

import (
	"cmp"
	"encoding/json"
	"math"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// FormatVersion is the version of the folders that this release writes.
const FormatVersion = 1

// A Manifest is run.json: all that the records do not say. It is written before
// any load, again when the clock starts, and again at the end. It holds no secret.
type Manifest struct {
	FormatVersion int    `json:"format_version"`
	Version       string `json:"version"`
	// CommandLine is that of the Setup, as it was before the run learnt anything from its server.
	CommandLine []string `json:"command_line"`
	Simulated   bool     `json:"simulated"`
	// ServerBasis is what a 'turnload sim' that the run did not start said of its worker.
	ServerBasis *worker.Basis `json:"server_worker,omitempty"`

	setup.Setup
	// Merged lists the shards that a merged run was made of.
	Merged []setup.Shard `json:"merged,omitempty"`

	Bounds

	// For srr, by the trace's own timing: the share of the long-run request
	// rate that falls in the steady window or its first stage, and the live sessions at the window's ends.
	OfferedLoadFraction *float64 `json:"offered_load_fraction"`
	ExpectedLiveAtStart float64  `json:"expected_live_at_start"`
	ExpectedLiveAtEnd   float64  `json:"expected_live_at_end"`

	// Compacted counts the trace's sessions, subagents included, that were compacted to fit the context limit.
	Compacted int `json:"compacted_sessions,omitempty"`

	// Ending is nil while the run goes on, and for ever if it was killed.
	Ending *Ending `json:"ending"`
	// Warnings are those that only the running process could know.
	Warnings []Warning `json:"warnings,omitempty"`
	// Notes say what the reader of real traffic skipped or had to assume.
	Notes []string `json:"notes,omitempty"`
}

// UnmarshalJSON reads the run.json of any release.
func (m *Manifest) UnmarshalJSON(data []byte) (err error) {
	type withoutMethods Manifest
	if err = json.Unmarshal(data, (*withoutMethods)(m)); err == nil {
		m.Setup, err = setup.Decode(data)
	}
	m.CommandLine = m.CompleteCommandLine(m.CommandLine)
	for i, word := range m.CommandLine {
		if strings.HasPrefix(word, "--extra-body=") {
			m.CommandLine[i] = "--extra-body=" + m.ExtraBody // earlier releases left its secrets in
		}
	}
	if e := m.Ending; e != nil && e.Stop == StopGaveUp && strings.Contains(e.Cause, "too many requests failed") {
		e.OverErrorRate = true // earlier releases said so only in these words
	}
	return err
}

// Bounds are the planned edges of the windows. They are nil until the clock
// starts, and an end is nil if the run has no set duration.
type Bounds struct {
	RunStartUnix  *float64 `json:"run_start_unix"`
	WarmupEndUnix *float64 `json:"warmup_end_unix"`
	SteadyEndUnix *float64 `json:"steady_end_unix"`
	DrainEndUnix  *float64 `json:"drain_end_unix"`
}

// An Ending says how a run ended.
type Ending struct {
	Unix        float64 `json:"t_unix"`
	Interrupted bool    `json:"interrupted"`
	// Stop says in a word why the run stopped early, if it did, and Cause in a
	// sentence. The first release wrote no Stop.
	Stop  Stop   `json:"stop,omitempty"`
	Cause string `json:"cause,omitempty"`
	// OverErrorRate reports that it gave up for --max-error-rate.
	OverErrorRate bool `json:"over_max_error_rate,omitempty"`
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

// Played reports whether the load ran its course or gave up, so that only the server decided how it ended.
func (e *Ending) Played() bool { return e.Stop == "" || e.Stop == StopGaveUp }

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

// Date returns the time of day, in UTC, so many seconds into real traffic. It reports false for a run, and for a log without dates.
func (m *Manifest) Date(seconds float64) (time.Time, bool) {
	const year1990 = 631152000
	start := stats.Or(m.RunStartUnix, 0)
	return time.UnixMicro(int64(math.Round(1e6 * (start + seconds)))).UTC(), m.IsRealTraffic() && start > year1990
}

// TimeScale returns the factor on the times of the run's own simulator, or 0 if it had none.
func (m *Manifest) TimeScale() float64 {
	if !m.BuiltIn() {
		return 0
	}
	return m.Cluster.Simulator.Engine.Cost.Scale
}

// Basis returns that of the run's simulated workers. It is nil for real workers, and for the built-in one.
func (m *Manifest) Basis() *worker.Basis { return cmp.Or(m.WorkerBasis(), m.ServerBasis) }

// GPUsUsed returns how many GPUs served the run, or 0 if nothing says, or if an event added some.
func (m *Manifest) GPUsUsed() int {
	if m.EventPlan().Added() > 0 {
		return m.GPUs
	}
	// Each shard has started a simulator of its own.
	return cmp.Or(m.GPUs, m.GPUCount()*max(1, len(m.Merged)))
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
