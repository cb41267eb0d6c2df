package route

import (
	"time"

	"github.com/turnload/turnload/internal/schema"
)

// A policy chooses among the workers of one role. Each role has its own value,
// which holds the policy's options and state. The router calls it under its lock.
type policy interface {
	// choose picks a candidate that is not Down, of which there is at least one.
	// It may log its reasons with Candidate.SetScore.
	choose(query) choice
}

// An observer is a policy that is told of every request on its workers, also
// of one that went to another worker than it chose. A leg that has started gets
// at most one first token, and ends once.
type observer interface {
	started(l *leg, now time.Time)
	firstToken(l *leg, now time.Time)
	ended(l *leg, now time.Time)
}

// A query is what a policy knows of a request and of the workers.
type query struct {
	*Request
	now time.Time
	// candidates[i] is workers[i] as the request finds it. Positions shift as workers
	// join, so a policy keeps its state by *worker.
	candidates []schema.Candidate
	workers    []*worker
	// affinity is the position of the worker of the session's last turn if that is up, or noWorker.
	affinity int
}

const noWorker = -1

// A choice is a position among the candidates, and the reasons for it.
type choice struct {
	worker   int
	decision schema.Decision
	// The scores are nil under a policy that has none such.
	score, fallbackScore *float64
	tieBreak             bool
}

// A PolicyName names a policy.
type PolicyName string

type listedPolicy struct {
	name       PolicyName
	policy     policy
	chooses    string // for the help
	readsCache bool
	// disaggregatedOnly keeps the name from --policy.
	disaggregatedOnly bool
}

// policies returns a fresh value of every policy.
func (c Config) policies() []listedPolicy {
	return []listedPolicy{
		{name: RoundRobin, policy: &roundRobin{}, chooses: "each worker in turn"},
		{name: LoadOnly, policy: &loadOnly{}, chooses: "the worker with the fewest requests"},
		{name: Sticky, policy: &sticky{}, chooses: "a session's first turn as load_only, later turns to the same worker"},
		{name: Linear, policy: &linear{}, readsCache: true, chooses: "the fewest prompt tokens in flight, less --alpha times the cache hit"},
		{name: LMetric, policy: &lmetric{}, readsCache: true, chooses: "the lowest (pending prefill + new tokens) x requests"},
		{
			name: Unified, policy: &unified{UnifiedOptions: c.UnifiedOptions}, readsCache: true,
			chooses: "the session's worker, unless it is overloaded or lacks half the prompt; else lmetric",
		},
		{name: InTurn, policy: &roundRobin{}, disaggregatedOnly: true},
		{name: BySession, policy: &sessionHash{}, disaggregatedOnly: true},
	}
}

// newPolicy returns the zero value for an unknown name.
func (c Config) newPolicy(name PolicyName) listedPolicy {
	for _, listed := range c.policies() {
		if listed.name == name {
			return listed
		}
	}
	return listedPolicy{}
}

// ReadsCache reports whether the policy's choice depends on the shadow cache.
func (p PolicyName) ReadsCache() bool { return Config{}.newPolicy(p).readsCache }

// Choices lists the policies for colocated workers.
func (PolicyName) Choices() (names []string) {
	for _, listed := range (Config{}).policies() {
		if !listed.disaggregatedOnly {
			names = append(names, string(listed.name))
		}
	}
	return names
}

// Describe says in a phrase how the policy chooses.
func (p PolicyName) Describe() string { return Config{}.newPolicy(p).chooses }
