package proxy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/turnload/turnload/internal/model/route"
)

// maxRanks is the most data-parallel ranks that a worker is believed to have.
const maxRanks = 1024

// A restart may change the ranks, and fall between two requests. It changes
// Mooncake's engine ids every time, so those are read as often as ranks in doubt.
const (
	ranksInterval = 30 * time.Second
	doubtInterval = 2 * time.Second
)

// A rank is one engine of a data-parallel worker.
type rank struct {
	// number is what the engine's metrics call it, and pick what wire.HeaderRank does. They differ
	// on a vLLM node that serves a part of a deployment, where the header counts from 0.
	number, pick int
	engineID     string // Mooncake's
}

// A rankList is a worker's ranks as they were last read.
type rankList struct {
	ranks  []rank
	readAt time.Time
	failed bool // the ranks are those from before
	// locked reports that the worker wants a key, and triedKey that it was shown one.
	locked, triedKey bool
}

func (w *worker) ranksDue() bool {
	list := w.ranks.Load()
	switch {
	case list == nil || w.key.Load() != nil:
		return true
	case w.bootstrap != nil || list.failed || (len(list.ranks) > 1 && w.doubtRanks.Load()):
		return time.Since(list.readAt) > doubtInterval
	}
	return time.Since(list.readAt) > ranksInterval
}

// offerKey gives a client's Authorization to the workers that have just refused to
// tell their ranks without one. It serves for one reading, and is then forgotten.
func (c *cluster) offerKey(key string) {
	for _, w := range c.workers {
		if list := w.ranks.Load(); key != "" && list != nil && list.locked && !list.triedKey {
			w.key.Store(&key)
		}
	}
}

// rank returns the rank that the router has chosen, unless the choice is the worker's.
func (w *worker) rank(number *int) (rank, bool) {
	var ranks []rank
	if list := w.ranks.Load(); list != nil {
		ranks = list.ranks
	}
	for _, r := range ranks {
		if number != nil && r.number == *number {
			return r, true
		}
	}
	if w.bootstrap != nil && len(ranks) > 0 {
		return ranks[0], true // a transfer needs an engine's id, even if there is only one
	}
	return rank{}, false
}

// readRanks finds a worker's ranks and the size of their caches, and has the router choose among them.
func (c *cluster) readRanks(ctx context.Context, w *worker) error {
	key := w.key.Load()
	if key != nil {
		defer w.key.Store(nil)
	} else if c.authorization != "" {
		key = &c.authorization
	}
	list, before := rankList{readAt: time.Now(), triedKey: key != nil}, w.ranks.Load()
	w.doubtRanks.Store(false)
	var err error
	switch {
	case w.bootstrap != nil:
		list.ranks, err = w.mooncakeRanks(ctx)
	case c.ranks == 0 || !c.sizeGiven:
		var info engineInfo
		info, err = w.readEngineInfo(ctx, key)
		list.ranks = info.ranks
		if err == nil || (before == nil && info.cache.Pool > 0) {
			c.router.Update(w.index, func(s *route.Server) { s.Cache = info.cache })
		}
	}
	list.locked = errors.Is(err, errLocked)
	list.failed = err != nil && !list.locked
	if c.ranks > 0 && w.bootstrap == nil {
		list.ranks, err = countedRanks(c.ranks), nil
	}
	if errors.Is(err, errLocked) && list.triedKey {
		w.wrongKey.Do(func() {
			c.notify(fmt.Sprintf("%s does not tell its data-parallel ranks without another key; if it has several, give --data-parallel-size", w))
		})
	}
	if err != nil && before != nil {
		list.ranks = before.ranks
	}
	if before != nil || !unreachable(ctx, err) { // one that has yet to start is asked at every tick
		w.ranks.Store(&list)
	}
	if err != nil {
		return err
	}
	var numbers []int
	for _, r := range list.ranks {
		numbers = append(numbers, r.number)
	}
	c.router.Update(w.index, func(s *route.Server) { s.Ranks = numbers })
	return nil
}

func countedRanks(count int) []rank {
	ranks := make([]rank, min(max(count, 0), maxRanks))
	for i := range ranks {
		ranks[i] = rank{number: i, pick: i}
	}
	return ranks
}
