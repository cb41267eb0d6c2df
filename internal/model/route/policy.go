package route

import (
	"fmt"
	"slices"
	"strings"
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

type policyKind struct {
	name       PolicyName
	new        func(Config) policy
	readsCache bool
	// column, if set, gives the candidates a score that the breakdown has under every policy.
	column func(c *Config, candidates []schema.Candidate, promptLength int)
	// disaggregatedOnly keeps the name from --policy.
	disaggregatedOnly bool
}

var policyKinds = []policyKind{
	{name: RoundRobin, new: newRoundRobin},
	{name: LoadOnly, new: newLoadOnly},
	{name: Sticky, new: newSticky},
	{name: Linear, new: newLinear, readsCache: true, column: scoreLinear},
	{name: LMetric, new: newLMetric, readsCache: true, column: scoreLMetric},
	{name: Unified, new: newUnified, readsCache: true},
	{name: InTurn, new: newRoundRobin, disaggregatedOnly: true},
	{name: BySession, new: newSessionHash, disaggregatedOnly: true},
}

// kind returns the zero value for an unknown name.
func (p PolicyName) kind() policyKind {
	if i := slices.IndexFunc(policyKinds, func(kind policyKind) bool { return kind.name == p }); i >= 0 {
		return policyKinds[i]
	}
	return policyKind{}
}

// ReadsCache reports whether the policy's choice depends on the shadow cache.
func (p PolicyName) ReadsCache() bool { return p.kind().readsCache }

// Set reads the name of a policy for colocated workers, in either case and with - for _.
func (p *PolicyName) Set(name string) error {
	kind := PolicyName(strings.ReplaceAll(strings.ToLower(name), "-", "_")).kind()
	if kind.name == "" || kind.disaggregatedOnly {
		return fmt.Errorf("unknown policy %q; choose %s", name, PolicyNames())
	}
	*p = kind.name
	return nil
}

func (p PolicyName) String() string { return string(p) }

// PolicyNames lists the names that Set takes, for a help text or a message.
func PolicyNames() string {
	var names []string
	for _, kind := range policyKinds {
		if !kind.disaggregatedOnly {
			names = append(names, string(kind.name))
		}
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}
