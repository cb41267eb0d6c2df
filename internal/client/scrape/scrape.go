// Package scrape samples the Prometheus endpoints of a cluster's workers.
//
// A scrape is a side line of a run: whatever goes wrong becomes a row that says
// so, and only a handful of figures is parsed and kept.
package scrape

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/wire/transport"
)

// The roles of a worker in a split cluster. One that does both has none.
const (
	Prefill = "prefill"
	Decode  = "decode"
)

const (
	interval = time.Second
	// A busy server answers late, and that is when its figures matter most.
	timeout = 5 * time.Second
	// The end of a run waits for the closing scrape.
	closingTimeout = time.Second
)

// A Target is one Prometheus endpoint.
type Target struct {
	Role     string
	Endpoint transport.Endpoint
	// TLS, if set, replaces the defaults for https.
	TLS *tls.Config
}

// ParseTarget reads "[prefill=|decode=]URL". A server's root or its /v1 stands
// for its /metrics.
func ParseTarget(text string) (Target, error) {
	var target Target
	if role, rest, ok := strings.Cut(text, "="); ok && !strings.ContainsAny(role, ":/?@") {
		target.Role, text = strings.ToLower(strings.TrimSpace(role)), rest
		if target.Role != Prefill && target.Role != Decode {
			return Target{}, fmt.Errorf("the role %q is not prefill or decode", role)
		}
	}
	var err error
	target.Endpoint, err = transport.ParseURL(text)
	if err != nil {
		return Target{}, err
	}
	if path := target.Endpoint.Path; path == "" || path == "/v1" {
		target.Endpoint.Path = "/metrics"
	}
	return target, nil
}

// String returns the target as ParseTarget reads it, without its secrets.
func (t Target) String() string {
	if t.Role == "" {
		return t.Endpoint.String()
	}
	return t.Role + "=" + t.Endpoint.String()
}

// A Row is one scrape of one target. What the server does not export is nil.
type Row struct {
	Unix  float64 `json:"t_unix"`
	URL   string  `json:"url"`
	Role  string  `json:"role,omitempty"`
	Error string  `json:"error,omitempty"`

	// Counters. Hits and Queries are in tokens.
	Hits        *float64 `json:"cache_hits,omitempty"`
	Queries     *float64 `json:"cache_queries,omitempty"`
	Preemptions *float64 `json:"preemptions,omitempty"`
	// Gauges. KVUsage is from 0 to 1.
	KVUsage *float64 `json:"kv_usage,omitempty"`
	Running *float64 `json:"running,omitempty"`
	Waiting *float64 `json:"waiting,omitempty"`
}

// Run scrapes each target at once, then every second, and a last time when ctx
// ends. It returns within a second of that, and never calls emit concurrently.
func Run(ctx context.Context, targets []Target, emit func(Row)) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, target := range targets {
		wg.Go(func() {
			follow(ctx, target, func(row Row) {
				mu.Lock()
				defer mu.Unlock()
				emit(row)
			})
		})
	}
	wg.Wait()
}

func follow(ctx context.Context, target Target, emit func(Row)) {
	pool := transport.NewPool(target.Endpoint, target.TLS)
	defer pool.Close()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		// A scrape that the end of the run cut short is no failure.
		if row := sample(ctx, pool, target, timeout); ctx.Err() == nil {
			emit(row)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	emit(sample(context.WithoutCancel(ctx), pool, target, closingTimeout))
}

func sample(ctx context.Context, pool *transport.Pool, target Target, limit time.Duration) Row {
	series, err := fetch(ctx, pool, limit, isKept)
	row := Row{Unix: units.Unix(time.Now()), URL: target.Endpoint.String(), Role: target.Role}
	switch {
	case err != nil:
		row.Error = err.Error()
	case len(series) == 0:
		row.Error = "the page has no series of a known engine; scrape the workers, not their router"
	default:
		row.fill(series)
	}
	return row
}
