package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/wire/transport"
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
	case list == nil || (list.locked && !list.triedKey && w.key.Load() != nil):
		return true
	case w.bootstrap != nil || list.failed || (len(list.ranks) > 1 && w.doubtRanks.Load()):
		return time.Since(list.readAt) > doubtInterval
	}
	return time.Since(list.readAt) > ranksInterval
}

// offerKey keeps a client's Authorization for the workers that hide their ranks without one.
func (c *cluster) offerKey(key string) {
	for _, w := range c.workers {
		if list := w.ranks.Load(); key != "" && (list == nil || list.locked) {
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

// readRanks finds a worker's ranks, and has the router choose among them.
func (c *cluster) readRanks(ctx context.Context, w *worker) error {
	list, before := rankList{readAt: time.Now(), triedKey: w.key.Load() != nil}, w.ranks.Load()
	w.doubtRanks.Store(false)
	var err error
	switch {
	case w.bootstrap != nil:
		list.ranks, err = w.mooncakeRanks(ctx)
	case c.ranks > 0:
		list.ranks = countedRanks(c.ranks)
	default:
		list.ranks, err = w.engineRanks(ctx)
	}
	list.locked = errors.Is(err, errLocked)
	list.failed = err != nil && !list.locked
	if list.locked && list.triedKey && (before == nil || !before.locked || !before.triedKey) {
		c.notify(fmt.Sprintf("%s does not tell its data-parallel ranks without another key; if it has several, give --data-parallel-size", w))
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
	c.router.SetRanks(w.index, numbers)
	return nil
}

func countedRanks(count int) []rank {
	ranks := make([]rank, min(max(count, 0), maxRanks))
	for i := range ranks {
		ranks[i] = rank{number: i, pick: i}
	}
	return ranks
}

var (
	vllmEngine = regexp.MustCompile(`(?m)^vllm:num_requests_running\{(?:.*,)?engine="(\d{1,9})"`)
	errLocked  = errors.New("it wants a key")
)

// engineRanks reads vLLM's ranks from its metrics, or SGLang's from its
// settings: the metrics of one SGLang node leave out the ranks of the others.
func (w *worker) engineRanks(ctx context.Context) ([]rank, error) {
	page, err := w.get(ctx, "/metrics")
	if err != nil {
		return nil, err
	}
	var numbers []int
	for _, match := range vllmEngine.FindAllSubmatch(page, maxRanks) {
		number, _ := strconv.Atoi(string(match[1])) // it has at most nine digits
		numbers = append(numbers, number)
	}
	if len(numbers) == 0 {
		return w.sglangRanks(ctx)
	}
	slices.Sort(numbers)
	var ranks []rank
	for i, number := range slices.Compact(numbers) {
		ranks = append(ranks, rank{number: number, pick: i})
	}
	return ranks, nil
}

func (w *worker) sglangRanks(ctx context.Context) ([]rank, error) {
	for _, route := range []string{"/server_info", "/get_server_info"} { // the second in older versions
		page, err := w.get(ctx, route)
		if err != nil {
			return nil, err
		}
		var info struct {
			Size int `json:"dp_size"`
			// States has one entry a rank, also under DP attention, which dp_size may leave out.
			States []struct{} `json:"internal_states"`
		}
		if json.Unmarshal(page, &info) == nil && info.Size > 0 {
			return countedRanks(max(info.Size, len(info.States))), nil
		}
	}
	return nil, nil
}

// get returns a page of the worker's, which is empty if it has none such.
func (w *worker) get(ctx context.Context, route string) ([]byte, error) {
	request := transport.Request{Route: route}
	status, page, err := fetch(ctx, w.pool, request, checkTimeout)
	if key := w.key.Load(); key != nil && wantsKey(status) {
		request.Headers = []transport.Header{{Name: "Authorization", Value: *key}}
		status, page, err = fetch(ctx, w.pool, request, checkTimeout)
	}
	switch {
	case err != nil || status == http.StatusOK:
		return page, err
	case wantsKey(status):
		return nil, errLocked
	case status == http.StatusServiceUnavailable:
		return nil, fmt.Errorf("%s answers with status %d", route, status)
	}
	return nil, nil
}

func wantsKey(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}
