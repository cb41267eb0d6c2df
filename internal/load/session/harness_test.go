package session_test

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
	"github.com/turnload/turnload/replay"
	"github.com/turnload/turnload/trace"
)

type server func(context.Context, *backend.Request) *client.Result

func (s server) Do(ctx context.Context, req *backend.Request) *client.Result { return s(ctx, req) }

func (s server) Open(context.Context, backend.Options) (backend.Info, error) {
	return backend.Info{Endpoints: []string{"http://server"}}, nil
}

// A described server says more of itself.
type described struct {
	server
	info backend.Info
}

func (d described) Open(context.Context, backend.Options) (backend.Info, error) { return d.info, nil }

func limited(s server, maxContext int) described {
	return described{s, backend.Info{Endpoints: []string{"http://server"}, MaxContext: maxContext}}
}

// run plays on the real clock, which is virtual within a synctest bubble.
func run(ctx context.Context, p session.Player, b backend.Backend, arrivals iter.Seq[replay.Arrival], emit func(metrics.Record) error) error {
	p.OnRecord = emit
	return p.Run(ctx, clock.Real{}, b, reveal(arrivals, p))
}

func reveal(arrivals iter.Seq[replay.Arrival], p session.Player) iter.Seq[workload.Arrival] {
	return func(yield func(workload.Arrival) bool) {
		for a := range arrivals {
			if !yield(workload.Arrival{N: a.N, At: a.At, Session: workload.Reveal(a.Session), UnderWay: a.At < 0 && p.Concurrency == 0}) {
				return
			}
		}
	}
}

// takes is a server that needs so long for every request, a third of it to the first token.
func takes(service time.Duration) server {
	return func(ctx context.Context, req *backend.Request) *client.Result {
		r := &client.Result{Status: metrics.StatusCancelled, Dispatch: time.Now(), Usage: wire.NoUsage()}
		defer func() { r.Finish = time.Now() }()
		req.OnDispatch(r.Dispatch)
		if !sleep(ctx, service/3) {
			return r
		}
		r.FirstToken, r.LastToken, r.Events = time.Now(), time.Now(), 1
		req.OnFirstToken()
		if sleep(ctx, service-service/3) {
			r.Status, r.LastToken, r.Events, r.IDCount = metrics.StatusOK, time.Now(), req.MaxTokens, req.MaxTokens
			if req.KeepReply {
				r.IDs = make([]uint32, req.MaxTokens)
			}
		}
		return r
	}
}

func fails(_ context.Context, req *backend.Request) *client.Result {
	req.OnDispatch(time.Now())
	return &client.Result{Status: metrics.StatusError, Kind: metrics.KindHTTP, Message: "no such model", Dispatch: time.Now(), Finish: time.Now(), Usage: wire.NoUsage()}
}

func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// An outcome is what a run in virtual time gave, with its records in order of due time.
type outcome struct {
	records, priming []metrics.Record
	samples          []metrics.Sample
	start            float64
	length           time.Duration
	err              error
}

func play(t *testing.T, p session.Player, send backend.Backend, arrivals iter.Seq[replay.Arrival]) (o outcome) {
	synctest.Test(t, func(t *testing.T) {
		var start time.Time
		p.OnStart = func(at time.Time) error { start, o.start = at, float64(at.UnixMicro())/1e6; return nil }
		p.OnPrime = func(r metrics.Record) error { o.priming = append(o.priming, r); return nil }
		if p.Windows.Steady < time.Minute {
			p.OnSample = func(s metrics.Sample) error { o.samples = append(o.samples, s); return nil }
		}
		o.err = run(t.Context(), p, send, arrivals, func(r metrics.Record) error { o.records = append(o.records, r); return nil })
		o.length = time.Since(start)
	})
	slices.SortStableFunc(o.records, func(a, b metrics.Record) int {
		return cmp.Or(cmp.Compare(a.DueUnix, b.DueUnix), cmp.Compare(a.ChatID, b.ChatID))
	})
	return o
}

// schedule spells each request's chat id and when it left, or was due if it never did.
func (o outcome) schedule() string {
	return o.each(func(r metrics.Record) string {
		return fmt.Sprintf("%s@%.5g", r.ChatID, float64(int64((*cmp.Or(r.DispatchUnix, &r.DueUnix)-o.start)*1e3+0.5))/1e3)
	})
}

func (o outcome) each(spell func(metrics.Record) string) string {
	var words []string
	for _, r := range o.records {
		words = append(words, spell(r))
	}
	return strings.Join(words, " ")
}

func load(t testing.TB, x trace.Transform, rows ...string) *trace.Trace {
	t.Helper()
	return open(t, x, testenv.Lines(t, rows...))
}

func open(t testing.TB, x trace.Transform, path string) *trace.Trace {
	t.Helper()
	loaded, err := trace.Open(path, trace.Options{})
	if err == nil {
		loaded, err = x.Apply(loaded)
	}
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

// turn is a native row whose prompt grows with its id. More holds further keys.
func turn(id, parent int, at float64, more ...string) string {
	return fmt.Sprintf(`{"chat_id":%d,"parent_chat_id":%d,"timestamp":%v,"input_length":%d,"output_length":10%s}`,
		id, parent, at, 100*id, strings.Join(append([]string{""}, more...), ","))
}

func think(seconds float64) string { return fmt.Sprintf(`"time_to_parent_chat":%v`, seconds) }

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}
