// Package replay plays agent sessions against an LLM server.
//
// Sessions arrive on a schedule that nothing the server does can slow. Within a
// session the loop is closed: a turn waits for the one before it, and carries
// that turn's real reply. The package touches no file and no terminal.
package replay

import (
	"context"
	"crypto/tls"
	"errors"
	"iter"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// A Target says where requests go and what they carry. Only Endpoints is
// required. Its key, header values and URL passwords reach no record or error.
type Target struct {
	// Endpoints are base URLs. Arrivals go to them in turn, and stay.
	Endpoints []string
	// API is "completions", which sends token ids, or "chat", "messages" or "responses".
	// The default is the API whose route ends the endpoints, and else "completions".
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
	// Tools is how many tools each request defines. With any, a turn's new input
	// is the result of a tool call. It needs an API that sends messages.
	Tools  int
	APIKey string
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
	// when one of so many slots is free.
	Concurrency int
	// MaxRequestRate, unless 0, caps the requests a second. Time spent
	// waiting for it shows as dispatch lag.
	MaxRequestRate float64
	// Retries, up to 100, is how often a turn is sent again after a failure that
	// agents retry, with their SDKs' back-off. Each attempt has a record.
	Retries int
	// NoFeedReplies builds prompts from the hash ids alone.
	NoFeedReplies bool
	// NoHashIDs leaves the trace's hash ids out of the records.
	NoHashIDs bool
	// StartAt, if set, is the time from which the schedule counts.
	StartAt time.Time

	// OnPrime gets the record of each request that primes a warm-start session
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
// cancelled and Run returns the cause. It gives up when 20 turns have failed,
// as have all that were in flight beside them, and none has got a token. After a
// failed turn a session pauses for up to a second, so that a server which
// refuses at once gets no more load than one that answers.
func (p Player) Run(ctx context.Context, arrivals iter.Seq[Arrival], emit func(metrics.Record) error) error {
	if arrivals == nil || emit == nil {
		return errors.New("the arrivals and the emit function of Player.Run must not be nil")
	}
	config := p.Target.config()
	if err := config.ValidateNaming(func(field, _ string) string { return "Target." + field }); err != nil {
		return err
	}
	if len(config.Endpoints) == 0 {
		return errors.New("no endpoint in Target.Endpoints")
	}
	player := session.Player{
		Windows: p.Windows, Salt: p.Salt, Dispatch: session.Dispatch(p.Dispatch), StartAt: p.StartAt,
		Concurrency: p.Concurrency, MaxRequestRate: p.MaxRequestRate, Retries: p.Retries, NoFeedReplies: p.NoFeedReplies, NoHashIDs: p.NoHashIDs,
		OnRecord: emit, OnPrime: p.OnPrime, OnStart: p.OnStart, OnSample: p.OnSample,
	}
	return player.RunHTTP(ctx, config, func(yield func(workload.Arrival) bool) {
		for arrival := range arrivals {
			revealed := workload.Arrival{N: arrival.N, At: arrival.At, UnderWay: arrival.At < 0 && p.Concurrency == 0}
			if arrival.Session != nil {
				revealed.Session = workload.Reveal(arrival.Session)
			}
			if !yield(revealed) {
				return
			}
		}
	})
}

func (t *Target) config() client.Config {
	return client.Config{
		Endpoints: t.Endpoints, API: t.API, Server: t.Server, Model: t.Model, MaxContext: t.MaxContext, VocabSize: t.VocabSize, Tools: t.Tools,
		APIKey: t.APIKey, Headers: t.Headers, Redact: t.Redact, ExtraBody: t.ExtraBody, Timeout: t.Timeout, TLS: t.TLS,
		SessionHeader: t.SessionHeader, EchoHeader: t.EchoHeader, WorkerHeader: t.WorkerHeader,
	}
}
