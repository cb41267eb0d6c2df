// Package route chooses the worker for a request, and keeps the books that the
// choice rests on. It knows no sockets, no API and no clock, so the proxy and a
// simulation route with the same code.
//
// A policy is a pure function from the workers' state to a choice and its
// reasons, so that every decision can be logged, tested and worked out again.
package route

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/units"
)

// maxSessions bounds the table of sessions. One that is forgotten is routed as if new.
const maxSessions = 1 << 18

// ErrNoWorker reports that every worker of one kind is down.
var ErrNoWorker = errors.New("no worker can be reached")

// An Account is all that has been booked to a worker.
type Account struct {
	folder.WorkerState
	// Routed, PromptTokens and HitTokens count from the start.
	Routed, PromptTokens, HitTokens int
}

type worker struct {
	Account
	shadow shadow
	ranks  int
	fault  error // why it is down
}

// A Router holds the workers' state. Choosing a worker and booking the request
// to it are one step, so that every decision sees all the earlier ones. It is
// safe for concurrent use.
type Router struct {
	config  Config
	workers []*worker
	// front are the workers that read prompts: all of them, or the prefill workers.
	front, decode []*worker

	mu               sync.Mutex
	sessions         *simplelru.LRU[uint64, int] // the hash of a session's id to its last worker
	turn, decodeTurn int
}

// NewRouter returns a router over the workers with the given URLs, which count
// from 0. If there are decode workers, the front ones only prefill. The config must be valid.
func NewRouter(config Config, front, decode []string) *Router {
	r := &Router{config: config}
	r.sessions, _ = simplelru.NewLRU[uint64, int](maxSessions, nil) // the size is above 0
	for i, url := range slices.Concat(front, decode) {
		account := Account{WorkerState: folder.WorkerState{Index: i, URL: url}}
		r.workers = append(r.workers, &worker{Account: account, shadow: newShadow(config.ShadowBlocks), ranks: 1})
	}
	r.front, r.decode = r.workers[:len(front)], r.workers[len(front):]
	return r
}

// A Request is what a Router is asked to route.
type Request struct {
	ID string
	// Session is empty for a request without one.
	Session string
	Prompt  Prompt
}

// Decide chooses for a request, and books it until Release. It fails only with an Outage.
func (r *Router) Decide(request Request, now time.Time) (*Booking, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.outage(); err != nil {
		return nil, err
	}
	prompt := request.Prompt
	b := &Booking{Row: folder.BreakdownRow{RequestID: request.ID, InputLength: prompt.Length, DecidedAt: units.Unix(now)}}
	row := &b.Row
	row.Candidates = r.candidates(prompt)
	session := xxhash.Sum64String(request.Session)
	affinity, known := r.sessions.Peek(session)
	if known {
		row.AffinityIndex = &affinity
	}
	if len(r.decode) == 0 {
		r.applyPolicy(row)
	} else {
		r.choosePrefill(b, request.Session)
		r.bookDecode(b)
	}

	w := r.workers[row.ChosenIndex]
	row.ChosenURL = w.URL
	row.CacheHit = row.Candidates[w.Index].CacheHit
	row.CacheRatio = float64(row.CacheHit) / float64(prompt.Length)
	b.front = w.book(prompt.Length, prompt.Length-row.CacheHit)
	w.shadow.add(prompt.Blocks)
	w.CachedBlocks = w.shadow.len()
	w.HitTokens += row.CacheHit
	if request.Session != "" {
		row.SessionID = &request.Session
		r.sessions.Add(session, w.Index)
	}
	return b, nil
}

func (r *Router) candidates(prompt Prompt) []folder.Candidate {
	candidates := make([]folder.Candidate, len(r.workers))
	for i, w := range r.workers {
		hit := r.config.BlockSize * w.shadow.match(prompt.Blocks)
		candidates[i] = r.config.scored(folder.Candidate{WorkerState: w.WorkerState, CacheHit: hit}, prompt.Length)
	}
	return candidates
}

func (r *Router) applyPolicy(row *folder.BreakdownRow) {
	query := Query{InputLength: row.InputLength, Affinity: NoWorker, Turn: r.turn}
	if row.AffinityIndex != nil {
		query.Affinity = *row.AffinityIndex
	}
	choice := r.config.choose(query, row.Candidates)
	r.turn = choice.Turn
	row.Policy, row.Decision, row.ChosenIndex = string(r.config.Policy), choice.Decision, choice.Worker
	row.ChosenScore, row.FallbackScore = choice.Score, choice.FallbackScore
	row.MeanRequests, row.TieBreakUsed = meanRequests(row.Candidates), choice.TieBreak
}

// Accounts returns every worker's books as of now.
func (r *Router) Accounts() []Account {
	r.mu.Lock()
	defer r.mu.Unlock()
	accounts := make([]Account, len(r.workers))
	for i, w := range r.workers {
		accounts[i] = w.Account
	}
	return accounts
}

// SetRanks says how many data-parallel ranks a worker has. It starts with one.
func (r *Router) SetRanks(index, ranks int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.workers[index].ranks = ranks
}

// SetFault takes a worker out of the rotation or, given nil, back in. It
// reports whether that is a change.
func (r *Router) SetFault(index int, fault error) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.workers[index]
	changed = w.Down != (fault != nil)
	w.fault, w.Down = fault, fault != nil
	if w.Down {
		// It will come back with an empty cache.
		w.shadow, w.CachedBlocks = newShadow(r.config.ShadowBlocks), 0
	}
	return changed
}

// Down reports whether a worker is passed over.
func (r *Router) Down(index int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.workers[index].Down
}

// Outage returns why no request can be served, if so. The error wraps ErrNoWorker.
func (r *Router) Outage() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.outage()
}

func (r *Router) outage() error { return cmp.Or(allDown(r.front), allDown(r.decode)) }

// allDown returns an error if there are workers and none is up.
func allDown(workers []*worker) error {
	if len(workers) == 0 || slices.ContainsFunc(workers, func(w *worker) bool { return !w.Down }) {
		return nil
	}
	return fmt.Errorf("%w; worker %d (%s): %w", ErrNoWorker, workers[0].Index, workers[0].URL, workers[0].fault)
}
