package route

import (
	"math/rand/v2"
	"time"

	"github.com/turnload/turnload/internal/schema"
)

// A policy chooses among the workers of one role. Each role has its own value,
// which holds the policy's options and state. The router calls it under its lock.
type policy interface {
	// choose picks a candidate that is not Down, of which there is at least one.
	// It may log its reasons with query.setScore.
	choose(query) choice
}

// An observer is a policy that is told of every request on its workers, also
// of one that went to another worker than it chose. A leg that has started gets
// at most one first token, and ends once. It starts before the shadow cache notes its prompt.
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
	// held[i] is what workers[i] really has of the prompt. It is nil unless the policy reads KV events and the driver has them.
	held   []Held
	random *rand.Rand
}

// setScore logs a named score of a candidate, which must be finite.
func (q query) setScore(position int, name string, score float64) {
	if !q.Unexplained {
		q.candidates[position].SetScore(name, score)
	}
}

const noWorker = -1

// A choice is a position among the candidates, and the reasons for it.
type choice struct {
	worker   int
	decision schema.Decision
	// The scores are nil under a policy that has none such.
	score, fallbackScore *float64
	tieBreak             bool
	// unindexed keeps the prompt out of the worker's shadow cache.
	unindexed bool
}

// A PolicyName names a policy.
type PolicyName string

type listedPolicy struct {
	name       PolicyName
	build      func(*options) policy
	chooses    string // for the help
	readsCache bool
	// scatters says that it heeds neither a cache nor a session.
	scatters bool
	// comparesSizes says that a larger shadow cache draws more requests.
	comparesSizes bool
	// blockSize is the default length of the shadow cache's blocks, if not DefaultBlockSize.
	blockSize int
	// eventsOption is the switch of a policy that reads KV events by default.
	eventsOption string
	// disaggregatedOnly keeps the name from --policy.
	disaggregatedOnly bool
}

// fineBlockSize is for a policy to which a few hundred tokens matter, as at a threshold for short prompts.
const fineBlockSize = 64

// plain builds a policy that has no options.
func plain[T any, P interface {
	*T
	policy
}](*options) policy {
	return P(new(T))
}

func policies() []listedPolicy {
	return []listedPolicy{
		{
			name: WorkingSet, build: newWorkingSet, readsCache: true, comparesSizes: true, blockSize: fineBlockSize,
			chooses: "where the prompt is cached; a new or evicted one where the cache has most room",
		},

		// Models of real routers.
		{name: LLMD, build: newLLMD, readsCache: true, chooses: "llm-d's default: scores for a short queue, low KV usage and a cached prompt"},
		{name: LLMDAgentic, build: newLLMDAgentic, readsCache: true, chooses: "llm-d's guide for agents: the fewest tokens to prefill, among the workers that have most of the prompt"},
		{
			name: Dynamo, build: newDynamo, readsCache: true, blockSize: dynamoBlockSize, eventsOption: dynamoEventsOption,
			chooses: "as Dynamo's KV router: the fewest blocks to prefill, plus those of the open prompts",
		},
		{
			name: CacheAware, build: newCacheAware, readsCache: true, blockSize: fineBlockSize,
			chooses: "as sglang-router, vllm-router or smg: the longest prefix sent before, unless the load is uneven",
		},
		{name: ConsistentHash, build: newConsistentHash, chooses: "as vllm-router: the worker that a hash ring gives the session's header"},
		{name: PowerOfTwo, build: newPowerOfTwo, scatters: true, chooses: "as vllm-router: the one of two random workers with fewer requests"},
		{name: Random, build: newRandom, scatters: true, chooses: "as vllm-router: a random worker"},
		{
			name: SMetric, build: newSMetric, readsCache: true, blockSize: fineBlockSize,
			chooses: "as SMetric: the longest prefix sent before, unless only other workers meet a TTFT limit",
		},

		// Simple rules.
		{name: RoundRobin, build: plain[roundRobin], scatters: true, chooses: "each worker in turn"},
		{name: LoadOnly, build: plain[loadOnly], scatters: true, chooses: "the worker with the fewest requests"},
		{name: Sticky, build: plain[sticky], chooses: "a session's first turn as load_only, later turns to the same worker"},
		{name: Linear, build: plain[linear], readsCache: true, chooses: "the fewest prompt tokens in flight, less --alpha times the cache hit"},
		{name: LMetric, build: plain[lmetric], readsCache: true, chooses: "the lowest (pending prefill + new tokens) x requests"},
		{name: Unified, build: newUnified, readsCache: true, chooses: "the session's worker, unless it is overloaded or lacks half the prompt; else lmetric"},
		{name: InTurn, build: plain[roundRobin], scatters: true, disaggregatedOnly: true},
		{name: BySession, build: plain[sessionHash], disaggregatedOnly: true},
	}
}

// listed returns the zero value for an unknown name.
func (p PolicyName) listed() listedPolicy {
	for _, listed := range policies() {
		if listed.name == p {
			return listed
		}
	}
	return listedPolicy{}
}

// ReadsCache reports whether the policy's choice depends on the shadow cache.
func (p PolicyName) ReadsCache() bool { return p.listed().readsCache }

// Choices lists the policies for colocated workers.
func (PolicyName) Choices() (names []string) {
	for _, listed := range policies() {
		if !listed.disaggregatedOnly {
			names = append(names, string(listed.name))
		}
	}
	return names
}

// Describe says in a phrase how the policy chooses.
func (p PolicyName) Describe() string { return p.listed().chooses }
