package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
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

// A rankList is a worker's ranks as they were last read.
type rankList struct {
	// numbers are what the engines' metrics call them, in rising order.
	numbers []int
	engines map[int]mooncakeEngine // by number
	readAt  time.Time
	failed  bool // the ranks are those from before
	// locked reports that the worker wants a key, and triedKey that it was shown one.
	locked, triedKey bool
}

func (w *worker) ranksDue() bool {
	list := w.ranks.Load()
	switch {
	case list == nil || w.key.Load() != nil:
		return true
	case w.bootstrap != nil || list.failed || (len(list.numbers) > 1 && w.ranksInDoubt.Load()):
		return time.Since(list.readAt) > doubtInterval
	}
	return time.Since(list.readAt) > ranksInterval
}

// offerKey gives a client's Authorization to the workers that have just refused to
// tell their ranks without one. It serves for one reading, and is then forgotten.
func (p *Proxy) offerKey(key string) {
	for _, w := range p.workers() {
		if list := w.ranks.Load(); key != "" && list != nil && list.locked && !list.triedKey {
			w.key.Store(&key)
		}
	}
}

// rank returns the wire.HeaderRank for the rank that the router has chosen, or false if the choice is the worker's.
func (w *worker) rank(number *int) (header int, engineID string, ok bool) {
	list := w.ranks.Load()
	if list == nil || len(list.numbers) == 0 {
		return 0, "", false
	}
	position := slices.IndexFunc(list.numbers, func(n int) bool { return number != nil && n == *number })
	if w.bootstrap == nil {
		return position, "", position >= 0 // the header counts from 0, also on a vLLM node that serves later ranks
	}
	header = list.numbers[max(position, 0)] // a transfer needs an engine, even if there is only one
	return header, list.engines[header].ID, true
}

// readRanks finds a worker's ranks and the size of their caches, and has the router choose among them.
func (p *Proxy) readRanks(ctx context.Context, w *worker) error {
	key := p.config.authorization()
	if offered := w.key.Load(); offered != nil {
		key = *offered
		defer w.key.Store(nil)
	}
	list, before := rankList{readAt: time.Now(), triedKey: key != ""}, w.ranks.Load()
	w.ranksInDoubt.Store(false)
	var err error
	switch {
	case w.bootstrap != nil:
		list.engines, err = w.mooncakeEngines(ctx)
		list.numbers = slices.Sorted(maps.Keys(list.engines))
	case p.config.Ranks == 0 || p.config.ShadowBlocks == 0:
		var cache route.CacheSize
		list.numbers, cache, err = w.readEngineInfo(ctx, key)
		if err == nil || (before == nil && cache.Pool > 0) {
			p.router.Update(w.index, func(s *route.Server) { s.Cache = cache })
		}
	}
	list.locked = errors.Is(err, errLocked)
	list.failed = err != nil && !list.locked
	if p.config.Ranks > 0 && w.bootstrap == nil {
		list.numbers, err = countedRanks(p.config.Ranks), nil
	}
	if errors.Is(err, errLocked) && list.triedKey {
		w.wrongKeyNotice.Do(func() {
			p.notify(fmt.Sprintf("%s does not tell its data-parallel ranks without another key; if it has several, give --data-parallel-size", w))
		})
	}
	if err != nil && before != nil {
		list.numbers, list.engines = before.numbers, before.engines
	}
	if before != nil || !unreachable(ctx, err) { // one that has yet to start is asked at every tick
		w.ranks.Store(&list)
	}
	if err == nil {
		p.router.Update(w.index, func(s *route.Server) { s.Ranks = list.numbers })
	}
	return err
}

func countedRanks(count int) (numbers []int) {
	for number := range min(count, maxRanks) {
		numbers = append(numbers, number)
	}
	return numbers
}
