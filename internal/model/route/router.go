// Package route chooses the worker for a request, and keeps the books that the
// choice rests on. It knows no sockets, no API and no clock, so the proxy and a
// simulation route with the same code.
//
// A cache belongs to a data-parallel rank, so each rank of a server is a worker
// of its own. The ranks share their server's index and URL, and fail together.
//
// A policy is a pure function from the workers' state to a choice and its
// reasons, so that every decision can be logged, tested and worked out again.
package route

import (
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/units"
)

// maxSessions bounds the table of sessions. One that is forgotten is routed as if new.
const maxSessions = 1 << 18

// An WorkerStats is all that has been booked to a worker.
type WorkerStats struct {
	schema.WorkerState
	// Routed, PromptTokens and HitTokens count from the start.
	Routed, PromptTokens, HitTokens int
	// ShadowBlocks is how many blocks the worker is taken to cache.
	ShadowBlocks int
}

type worker struct {
	WorkerStats
	shadow shadow
	// position is the worker's index in Router.workers, or NoWorker if its rank is gone.
	position int
}

// A Router holds the workers' state. Choosing a worker and booking the request
// to it are one step, so that every decision sees all the earlier ones. It is
// safe for concurrent use.
type Router struct {
	config       Config
	frontServers int

	mu      sync.Mutex
	servers []server
	workers []*worker // of every server in turn
	// front are the workers that read prompts: all of them, or the prefill workers.
	front, decode    []*worker
	sessions         *simplelru.LRU[uint64, *worker] // the hash of a session's id to its last worker
	turn, decodeTurn int
	getsText         bool // some prompt's length has been an estimate
}

// NewRouter returns a router over the servers with the given URLs, which count
// from 0. If there are decode servers, the front ones only prefill. The config must be valid.
func NewRouter(config Config, front, decode []string) *Router {
	r := &Router{config: config.Resolved(), frontServers: len(front)}
	r.sessions, _ = simplelru.NewLRU[uint64, *worker](maxSessions, nil) // the size is above 0
	for i, url := range slices.Concat(front, decode) {
		r.servers = append(r.servers, server{workers: []*worker{r.newWorker(i, url)}})
	}
	r.listWorkers()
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
	// Pin, if set, is the one among the chosen server's ranks that the client insists on, counted from 0.
	Pin *int
	// Holder, if set, has stored the history that the request goes on from. It gets the request unless it is down.
	Holder *Place
}

// A Place is a worker, by its server's index and its rank.
type Place struct {
	Index int
	Rank  *int
}

// StoredHistory is the decision for a request that went to its Holder.
const StoredHistory schema.Decision = "stored_history"

// at returns the worker at a place, which may be nil, or another rank of its server. It is nil if that is down.
func (r *Router) at(place *Place) *worker {
	if place == nil {
		return nil
	}
	ranks := r.servers[place.Index].workers
	w := ranks[max(0, slices.IndexFunc(ranks, func(w *worker) bool { return w.Rank != nil && place.Rank != nil && *w.Rank == *place.Rank }))]
	if w.Down {
		return nil
	}
	return w
}

// Decide chooses for a request, and books it until End. It fails only with an Outage.
func (r *Router) Decide(request Request, now time.Time) (*Assignment, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.outage(); err != nil {
		return nil, err
	}
	prompt := request.Prompt
	if prompt.IsText && !r.getsText {
		r.getsText = true
		r.sizeShadows()
	}
	b := &Assignment{Row: schema.BreakdownRow{RequestID: request.ID, InputLength: prompt.Length, DecidedAt: units.Unix(now)}}
	row := &b.Row
	row.Candidates = r.candidates(prompt)
	session := xxhash.Sum64String(request.Session)
	affinity := NoWorker
	if last, known := r.sessions.Peek(session); known {
		affinity = last.position
		row.AffinityIndex, row.AffinityRank = new(last.Index), last.Rank
	}
	w := r.at(request.Holder)
	// A prefill worker lacks a decode worker's history, so that one does all of the request.
	split := len(r.decode) > 0 && w == nil
	switch {
	case split:
		w = r.choosePrefill(row, request.Session)
	case w == nil:
		w = r.applyPolicy(row, affinity)
	default:
		row.Policy, row.Decision, row.MeanRequests = string(r.config.Policy), StoredHistory, meanRequests(row.Candidates)
		if len(r.decode) > 0 {
			row.Policy = string(r.config.PrefillRouting)
		}
	}
	if ranks, pin := r.servers[w.Index].workers, request.Pin; pin != nil && *pin >= 0 && *pin < len(ranks) {
		w = ranks[*pin]
	}
	if split {
		row.Disaggregation = &schema.Disaggregation{PrefillIndex: w.Index, PrefillURL: w.URL, PrefillRank: w.Rank}
		r.bookDecode(b)
	}

	row.ChosenIndex, row.ChosenURL, row.ChosenRank = w.Index, w.URL, w.Rank
	row.CacheHit = row.Candidates[w.position].CacheHit
	row.CacheRatio = float64(row.CacheHit) / float64(max(prompt.Length, 1))
	b.front = w.book(prompt.Length, prompt.Length-row.CacheHit)
	w.shadow.add(prompt.Blocks)
	w.CachedBlocks = w.shadow.len()
	w.HitTokens += row.CacheHit
	if request.Session != "" {
		row.SessionID = &request.Session
		r.sessions.Add(session, w)
	}
	return b, nil
}

func (r *Router) candidates(prompt Prompt) []schema.Candidate {
	candidates := make([]schema.Candidate, len(r.workers))
	for i, w := range r.workers {
		hit := r.config.BlockSize * w.shadow.match(prompt.Blocks)
		candidates[i] = r.config.scored(schema.Candidate{WorkerState: w.WorkerState, CacheHit: hit}, prompt.Length)
	}
	return candidates
}

func (r *Router) applyPolicy(row *schema.BreakdownRow, affinity int) *worker {
	choice := r.config.choose(Query{InputLength: row.InputLength, Affinity: affinity, Turn: r.turn}, row.Candidates)
	r.turn = choice.Turn
	row.Policy, row.Decision = string(r.config.Policy), choice.Decision
	row.ChosenScore, row.FallbackScore = choice.Score, choice.FallbackScore
	row.MeanRequests, row.TieBreakUsed = meanRequests(row.Candidates), choice.TieBreak
	return r.workers[choice.Worker]
}

// Workers returns every worker's books as of now.
func (r *Router) Workers() []WorkerStats {
	r.mu.Lock()
	defer r.mu.Unlock()
	accounts := make([]WorkerStats, len(r.workers))
	for i, w := range r.workers {
		accounts[i] = w.WorkerStats
	}
	return accounts
}
