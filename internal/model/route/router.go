// Package route chooses the worker for a request, and keeps the state that the
// choice rests on. It knows no sockets, no API and no clock, so the proxy and a
// simulation route with the same code.
//
// A cache belongs to a data-parallel rank, so each rank of a server is a worker
// of its own. The ranks share their server's index and URL, and fail together.
//
// Each policy has its own file, and a line in policies.
package route

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/units"
)

// maxSessions bounds a pool's table of sessions. One that is forgotten is routed as if new.
const maxSessions = 1 << 18

// A Router chooses a worker and adds the request to its load in one step, so
// that every decision sees all the earlier ones. It is safe for concurrent use.
type Router struct {
	config Config

	mu      sync.Mutex
	servers []*server
	pools   [roles]pool
	workers []*worker // those of each pool in turn, as the breakdown lists them
	random  *rand.Rand
	// unexplained has the candidates of every Unexplained request in turn.
	unexplained []schema.Candidate
	getsText    bool // some prompt's length has been an estimate
}

// A pool is the workers of one role, and the policy that chooses among them.
type pool struct {
	side
	workers []*worker
	offset  int // of its workers in Router.workers
	// sessions has each session's last worker, by the hash of its id. The breakdown shows that under every policy.
	sessions *simplelru.LRU[uint64, *worker]
}

// NewRouter returns a router that no server has joined yet. The config must be valid.
func NewRouter(config Config) *Router {
	r := &Router{config: config.Resolved(), random: rand.New(rand.NewPCG(config.Seed, 0))}
	given, _ := parseOptions(config.Options)
	for role, side := range r.config.sides(given) {
		sessions, _ := simplelru.NewLRU[uint64, *worker](maxSessions, nil) // the size is above 0
		r.pools[role] = pool{side: side, sessions: sessions}
	}
	return r
}

// BlockSize returns the tokens in a block of the shadow cache, by which a Prompt must be cut.
func (r *Router) BlockSize() int { return r.config.BlockSize }

// A Request is what a Router is asked to route.
type Request struct {
	ID string
	// Session is empty for a request without one.
	Session string
	Prompt  Prompt
	// HashKey places the request on a hash ring. If it is empty, the Session's key does.
	HashKey string
	// Pin, if set, is the one among the chosen server's ranks that the client insists on, counted from 0.
	Pin *int
	// Holder, if set, has stored the history that the request continues. It gets the request unless it is down.
	Holder *Place
	// Held, if the driver has the workers' KV events, tells what they say of the prompt. It is called only while the request is routed.
	Held func(Place) Held
	// Unexplained leaves the candidates out of the row, and spares working out their scores.
	Unexplained bool
}

// StoredHistory is the decision for a request that went to its Holder.
const StoredHistory schema.Decision = "stored_history"

// Decide chooses for a request, which counts as load until End. It fails only with an Outage.
func (r *Router) Decide(request Request, now time.Time) (*Assignment, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.outage(); err != nil {
		return nil, err
	}
	prompt, front := request.Prompt, r.front()
	if prompt.IsText && !r.getsText {
		r.getsText = true
		r.sizeShadows()
	}
	a := &Assignment{request: request, Row: schema.BreakdownRow{
		RequestID: request.ID, Policy: string(front.name), InputLength: prompt.Length, DecidedAt: units.Unix(now),
	}}
	row := &a.Row
	candidates := r.blankCandidates(request.Unexplained)
	if row.Candidates = candidates; request.Unexplained {
		row.Candidates = []schema.Candidate{}
	}
	q := r.query(front, &a.request, candidates, now)
	var decodes query
	if front == &r.pools[Prefill] {
		decodes = r.query(&r.pools[Decode], &a.request, candidates, now)
	}
	if request.Session != "" {
		row.SessionID = new(request.Session)
	}
	if last := front.lastWorker(request.Session); last != nil {
		row.AffinityIndex, row.AffinityRank = new(last.Index), last.Rank
	}

	w := r.workerAt(request.Holder)
	// A prefill worker lacks a decode worker's history, so a Holder does all of the request.
	twoLegs := w == nil && front == &r.pools[Prefill]
	var c choice
	if w != nil {
		row.Decision, row.MeanRequests = StoredHistory, meanRequests(candidates)
	} else {
		c = front.policy.choose(q)
		w, row.Decision, row.TieBreakUsed = q.workers[c.worker], c.decision, c.tieBreak
		row.ChosenScore, row.FallbackScore, row.MeanRequests = c.score, c.fallbackScore, meanRequests(q.candidates)
	}
	if ranks, pin := w.server.workers, request.Pin; pin != nil && *pin >= 0 && *pin < len(ranks) {
		w = ranks[*pin]
	}
	row.ChosenIndex, row.ChosenURL, row.ChosenRank = w.Index, w.URL, w.Rank
	row.CacheHit = candidates[slices.Index(r.workers, w)].CacheHit
	row.CacheRatio = float64(row.CacheHit) / float64(max(prompt.Length, 1))

	w.HitTokens += row.CacheHit
	front.remember(request.Session, w)
	r.start(&a.front, &a.request, w, prompt.Length-row.CacheHit, now)
	if !c.unindexed {
		w.notePrompt(prompt, now)
	}
	if twoLegs {
		row.Disaggregation = &schema.Disaggregation{PrefillIndex: w.Index, PrefillURL: w.URL, PrefillRank: w.Rank}
		a.prefill = w
		r.startDecode(a, decodes)
	}
	return a, nil
}

func (r *Router) blankCandidates(unexplained bool) []schema.Candidate {
	if !unexplained {
		return make([]schema.Candidate, len(r.workers))
	}
	r.unexplained = append(r.unexplained[:0], make([]schema.Candidate, len(r.workers))...)
	return r.unexplained
}

// query describes a pool's workers as a request finds them, in its part of the candidates of all pools.
func (r *Router) query(p *pool, request *Request, candidates []schema.Candidate, now time.Time) query {
	q := query{Request: request, now: now, candidates: candidates[p.offset:][:len(p.workers)], workers: p.workers, affinity: noWorker, random: r.random}
	if own, ok := p.policy.(indexer); ok {
		own.forget(p.workers, now)
	}
	if reader, ok := p.policy.(eventReader); ok && reader.usesEvents() && request.Held != nil {
		q.held = make([]Held, len(p.workers))
	}
	for i, w := range p.workers {
		c := &q.candidates[i]
		c.WorkerState = w.state()
		if q.held != nil {
			q.held[i] = request.Held(Place{w.Index, w.Rank})
			c.CacheHit = q.held[i].Pool
		} else {
			c.CacheHit = r.config.BlockSize * w.shadow.match(request.Prompt.Blocks)
		}
		c.LinearScore, c.LMetricScore = r.config.linearScore(c), r.config.lmetricScore(c, request.Prompt.Length)
	}
	if last := p.lastWorker(request.Session); last != nil && !last.Down {
		q.affinity = slices.Index(p.workers, last) // noWorker for a rank that is gone
	}
	return q
}

// lastWorker returns nil for a new session, or none.
func (p *pool) lastWorker(session string) *worker {
	w, _ := p.sessions.Peek(xxhash.Sum64String(session))
	return w
}

func (p *pool) remember(session string, w *worker) {
	if session != "" {
		p.sessions.Add(xxhash.Sum64String(session), w)
	}
}

// meanRequests returns the mean num_requests of the candidates that are up.
func meanRequests(candidates []schema.Candidate) float64 {
	var requests, up float64
	for i := range candidates {
		if !candidates[i].Down {
			requests += float64(candidates[i].NumRequests)
			up++
		}
	}
	return requests / up
}
