package verdict

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// A PolicyComparison says how a virtual run's arrivals fared under each policy. It is policies.json.
type PolicyComparison struct {
	FormatVersion int           `json:"format_version"`
	Simulated     bool          `json:"simulated"`
	Basis         *worker.Basis `json:"worker,omitempty"`
	// By is the key of the figure that ranks the Policies.
	By string `json:"by"`
	// Policies has the best first. One is the run's own.
	Policies []PolicyOutcome `json:"policies"`
	// NotPlayed names those that are left.
	NotPlayed []string `json:"not_played"`
}

// The figures that rank policies.
const (
	ByAttainment = "slo_attainment"
	ByTasks      = "tasks.attainment"
	ByTTFT       = "ttft_stats_s.p90"
)

// A PolicyOutcome is the steady window of a run under one policy: that of the prefill workers, if the cluster is disaggregated.
type PolicyOutcome struct {
	route.Variant
	Own     bool  `json:"own"`
	Verdict State `json:"verdict"`
	// GaveUp reports that the figures cover only the time before too many requests failed.
	GaveUp bool `json:"gave_up"`

	SLOAttainment *float64 `json:"slo_attainment"`
	// TaskAttainment is a share of JudgedTasks.
	TaskAttainment *float64      `json:"task_attainment,omitempty"`
	JudgedTasks    int           `json:"judged_tasks,omitempty"`
	HitRatio       *float64      `json:"prefix_cache_hit_ratio"`
	TTFT           metrics.Stats `json:"ttft_stats_s"`
	TPOT           metrics.Stats `json:"tpot_stats_s"`

	RequestCount   int `json:"request_count"`
	ErrorCount     int `json:"error_count"`
	CancelledCount int `json:"cancelled_count"`
	RetryCount     int `json:"retry_count,omitempty"`

	// BusiestOverMean is the requests of the busiest worker over the mean of all, idle ones included.
	BusiestOverMean *float64 `json:"busiest_over_mean"`
	IdleWorkers     int      `json:"idle_workers"`
	HotspotIndex    *float64 `json:"hotspot_index"`
}

// PolicyOutcome sums up a run on the built-in simulator.
func (r *Result) PolicyOutcome() PolicyOutcome {
	cluster, steady := r.Run.Cluster, &r.Summary.Windows.Steady
	workers := (cluster.Workers + cluster.PrefillWorkers) * max(1, cluster.Simulator.Ranks)
	o := PolicyOutcome{
		Variant: cluster.Routing.Variants(cluster.Disaggregated())[0], Verdict: r.Summary.Verdict.State, GaveUp: r.Summary.Stop == folder.StopGaveUp,
		SLOAttainment: steady.SLOAttainment, HitRatio: r.Analysis.HitRatio, TTFT: steady.TTFT, TPOT: steady.TPOT,
		RequestCount: steady.RequestCount, ErrorCount: steady.ErrorCount, CancelledCount: steady.CancelledCount, RetryCount: steady.RetryCount,
		IdleWorkers: workers, HotspotIndex: r.Analysis.HotspotIndex,
	}
	if tasks := steady.Tasks; tasks != nil {
		o.TaskAttainment, o.JudgedTasks = tasks.Attainment, tasks.JudgedCount
	}
	busiest, all := r.workerRequests()
	for _, w := range r.Analysis.Workers {
		o.IdleWorkers -= min(w.RequestCount, 1)
	}
	o.BusiestOverMean = stats.Ratio(busiest*workers, all)
	return o
}

// workerRequests counts those of the busiest worker, and of all.
func (r *Result) workerRequests() (busiest, all int) {
	for _, w := range r.Analysis.Workers {
		busiest, all = max(busiest, w.RequestCount), all+w.RequestCount
	}
	return busiest, all
}

// WorkersUsed counts the workers that prefilled a request, on any of their ranks.
// It is 0 where idle ones would not show that more cannot help.
func (r *Result) WorkersUsed() int {
	// A hash ring leaves workers idle by chance, and with more of them fewer sessions share one.
	if len(r.Analysis.Outages) > 0 || len(r.Run.Planned) > 0 || r.Run.Cluster != nil && r.Run.Cluster.Routing.Policy == route.ConsistentHash {
		return 0
	}
	used := make(map[string]bool)
	for _, worker := range r.Analysis.Workers {
		used[worker.ID.Server] = true
	}
	return len(used)
}

// NewPolicyComparison begins a comparison with a run's own policy, and returns the others that it lacks.
func (r *Result) NewPolicyComparison() (c *PolicyComparison, others []route.Variant) {
	own := r.PolicyOutcome()
	own.Own = true
	c = &PolicyComparison{FormatVersion: folder.FormatVersion, Simulated: true, Basis: r.Summary.Basis, By: ByTTFT, Policies: []PolicyOutcome{own}, NotPlayed: []string{}}
	if r.Run.Targets.HasSLO() {
		c.By = ByAttainment
	}
	if r.Run.Targets.JudgesTasks() {
		c.By = ByTasks
	}
	others = slices.DeleteFunc(route.EveryVariant(r.Run.Disaggregated()), own.Equal)
	for _, other := range others {
		c.NotPlayed = append(c.NotPlayed, other.Name())
	}
	return c, others
}

// Add ranks one more policy. The order does not depend on that of the calls.
func (c *PolicyComparison) Add(outcome PolicyOutcome) {
	c.NotPlayed = slices.DeleteFunc(c.NotPlayed, func(name string) bool { return name == outcome.Name() })
	c.Policies = append(c.Policies, outcome)
	slices.SortFunc(c.Policies, func(a, b PolicyOutcome) int {
		return cmp.Or(
			stats.FalseFirst(a.GaveUp, b.GaveUp),
			cmp.Compare(stats.Or(c.Attainment(&b), 0), stats.Or(c.Attainment(&a), 0)),
			stats.FalseFirst(c.shedsLoad(&a), c.shedsLoad(&b)),
			cmp.Compare(stats.Or(a.TTFT.P90, math.Inf(1)), stats.Or(b.TTFT.P90, math.Inf(1))),
			stats.FalseFirst(b.Own, a.Own),
			cmp.Compare(a.Name(), b.Name()),
		)
	})
}

// Attainment returns that by which a policy is ranked, or nil.
func (c *PolicyComparison) Attainment(o *PolicyOutcome) *float64 {
	if c.By == ByTasks {
		return o.TaskAttainment
	}
	return o.SLOAttainment
}

func (o *PolicyOutcome) turns() int { return o.RequestCount - o.RetryCount }

// lostShare is that of the turns which are in no latency figure.
func (o *PolicyOutcome) lostShare() float64 {
	return stats.Or(stats.Ratio(o.ErrorCount-o.RetryCount+o.CancelledCount, o.turns()), 1)
}

// shedsLoad reports a policy whose TTFTs look better than they are, since it lost more requests than another did.
func (c *PolicyComparison) shedsLoad(o *PolicyOutcome) bool {
	const excess = 0.01
	return slices.ContainsFunc(c.Policies, func(other PolicyOutcome) bool { return !other.GaveUp && o.lostShare() > other.lostShare()+excess })
}

// first returns the best policy that matches, or nil.
func (c *PolicyComparison) first(matches func(PolicyOutcome) bool) *PolicyOutcome {
	if i := slices.IndexFunc(c.Policies, matches); i >= 0 {
		return &c.Policies[i]
	}
	return nil
}

func (c *PolicyComparison) own() *PolicyOutcome {
	return c.first(func(o PolicyOutcome) bool { return o.Own })
}

// readPolicyComparison returns nil if the run made none.
func readPolicyComparison(dir *folder.Run) (*PolicyComparison, error) {
	if !dir.ComparePolicies {
		return nil, nil
	}
	c, err := folder.ReadJSON[PolicyComparison](dir.Path(folder.PoliciesFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err == nil && c.own() == nil:
		return nil, errors.New(dir.Path(folder.PoliciesFile) + " lacks the run's own policy")
	}
	return &c, err
}

// SetPolicyComparison adds a comparison, or nil, to the summary, and draws the findings with it. The verdict stays.
func (r *Result) SetPolicyComparison(c *PolicyComparison) {
	r.Summary.PolicyComparison = c
	r.Analysis.Findings = r.findings()
}
