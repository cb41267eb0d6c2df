// Package replay plays agent sessions against an LLM server.
//
// Sessions arrive on a schedule that nothing the server does can slow. Within a
// session the loop is closed: a turn waits for the one before it, and carries
// that turn's real reply. The package touches no file and no terminal.
package replay

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"iter"
	"math"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/pulse"
	"github.com/turnload/turnload/internal/load/workload"
	"github.com/turnload/turnload/internal/wire/transport"
	"github.com/turnload/turnload/metrics"
)

// A Target says where requests go and what they carry. Only Endpoints is
// required. Its key, header values and URL passwords reach no record or error.
type Target struct {
	// Endpoints are base URLs. Arrivals are dealt to them in turn, and stay.
	Endpoints []string
	// API is "completions" (the default), which sends token ids, or "chat".
	API string
	// Server names the dialect: "vllm" (the default), "sglang", "llamacpp",
	// "trtllm", "dynamo" or "openai".
	Server string
	// Model is left out of requests if empty.
	Model string
	// MaxContext, unless 0, skips a turn whose prompt and reply exceed it.
	MaxContext int
	// VocabSize, from 200 to 1,000,000, bounds the token ids of prompts. The default is 32,000.
	VocabSize int
	APIKey    string
	// Headers are further ones, each as "Name: value".
	Headers []string
	// Redact holds further secrets to keep out of records and errors.
	Redact []string
	// ExtraBody is a JSON object whose fields go into every request.
	ExtraBody string
	// SessionHeader names a header that also carries the session's id.
	SessionHeader string
	// EchoHeader names a header of the answer that later turns send back.
	EchoHeader string
	// WorkerHeader names the header that tells which worker served a request.
	// The default is X-Routed-Instance.
	WorkerHeader string
	// Timeout limits one request. The default is 10 minutes.
	Timeout time.Duration
	// TLS, if set, replaces the defaults for https endpoints.
	TLS *tls.Config
}

// A Dispatch says when the turns after a session's first are due.
type Dispatch string

const (
	// DispatchThink waits the recorded think time after the previous turn.
	DispatchThink Dispatch = "think"
	// DispatchTimestamp holds every turn to its recorded time, or to the
	// previous turn's finish if that is later.
	DispatchTimestamp Dispatch = "timestamp"
)

// maxConcurrency bounds Player.Concurrency.
const maxConcurrency = 1_000_000

// A Player plays arrivals. Its callbacks, emit included, are called one at a
// time and off the path that is timed. An error from one stops the run.
type Player struct {
	Target  Target
	Windows metrics.Windows
	// Salt fixes the tokens and the ids. If it is empty a new one is drawn, so
	// that the run finds no prompt of an earlier one in the server's cache.
	Salt string
	// Dispatch is DispatchThink if empty.
	Dispatch Dispatch
	// Concurrency, unless 0, ignores the arrivals' times: a session is due
	// when one of so many places is free.
	Concurrency int
	// MaxRequestRate, unless 0, caps the requests a second. Time spent
	// waiting for it shows as dispatch lag.
	MaxRequestRate float64
	// NoFeedReplies builds prompts from the hash ids alone.
	NoFeedReplies bool
	// NoHashIDs leaves the trace's hash ids out of the records.
	NoHashIDs bool
	// StartAt, if set, is the time from which the schedule counts.
	StartAt time.Time

	// OnPrime gets the record of each request that primes a joining session
	// before the clock starts.
	OnPrime func(metrics.Record) error
	// OnStart gets the time from which the schedule counts, once priming is done.
	OnStart func(time.Time) error
	// OnSample gets a sample each second, and a closing one.
	OnSample func(metrics.Sample) error
}

// Run plays the arrivals and passes one record for each request to emit. It
// returns when every session is done or the drain has ended.
//
// If ctx ends or the run gives up, the requests in flight are emitted as
// cancelled and Run returns the cause. It gives up when 20 requests have failed
// and none has got a token.
func (p Player) Run(ctx context.Context, arrivals iter.Seq[Arrival], emit func(metrics.Record) error) error {
	if err := p.validate(); err != nil {
		return err
	}
	queue := newQueue(arrivals)
	defer queue.stop()
	// Token ids cost the server time, so they are asked for only if a turn will use them.
	tokenIDs := !p.NoFeedReplies && queue.ok && continues(workload.Reveal(queue.head.Session).Trace)
	c, err := client.New(client.Config(p.Target), tokenIDs)
	if err != nil {
		return err
	}
	defer c.Close()
	transport.GrowDescriptorTable()

	p.Salt = cmp.Or(p.Salt, rand.Text())
	r := newRun(p, c.Endpoints(), c.Do, emit)
	if p.OnSample != nil {
		if r.pulse, err = pulse.Start(); err != nil {
			return err
		}
		defer r.pulse.Stop()
	}
	return r.play(ctx, queue)
}

func (p *Player) validate() error {
	w := p.Windows
	switch {
	case min(w.Warmup, w.Steady, w.Drain) < 0 || max(w.Warmup, w.Steady, w.Drain) > workload.MaxTime:
		return errors.New("a window's length is out of range")
	case p.Dispatch != "" && p.Dispatch != DispatchThink && p.Dispatch != DispatchTimestamp:
		return errors.New("dispatch must be think or timestamp")
	case p.Concurrency < 0 || p.Concurrency > maxConcurrency:
		return errors.New("concurrency must be from 0 to 1,000,000")
	case !(p.MaxRequestRate >= 0) || math.IsInf(p.MaxRequestRate, 1):
		return errors.New("the cap on the request rate must be finite and not negative")
	}
	return nil
}

func continues(t *workload.Trace) bool {
	for turn := range t.AllTurns() {
		if turn.Continues {
			return true
		}
	}
	return false
}
