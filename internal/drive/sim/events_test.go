package sim

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// A badDay is a cluster whose events all come when the test begins them, and whose workers start at once.
type badDay struct {
	*Cluster
	t       *testing.T
	steady  chan time.Time
	changes chan schema.EventRow
}

// newBadDay fails the test if the proxy has anything to say: a planned event is no news.
func newBadDay(t *testing.T, config Config, events ...cluster.Event) badDay {
	d := badDay{t: t, steady: make(chan time.Time, 1), changes: make(chan schema.EventRow, 100)}
	config.Simulator.Engine.Cost.Step = 20 * time.Millisecond
	config.Events = Events{Plan: cluster.Plan{Events: events}, Steady: d.steady, OnChange: func(row schema.EventRow) { d.changes <- row }}
	d.Cluster, _ = startCluster(t, config, func(err error) { t.Error(err) })
	return d
}

func (d badDay) begin() { d.steady <- time.Now() }

// await checks the next changes, each a worker's index, its new state and its requests, and returns the last.
func (d badDay) await(changes ...string) (row schema.EventRow) {
	d.t.Helper()
	for _, want := range changes {
		if row = <-d.changes; fmt.Sprint(row.Index, " ", row.Change, " ", row.Requests) != want {
			d.t.Fatalf("got %+v, want %s", row, want)
		}
	}
	return row
}

// openStream returns an answer that has had a token, and would go on for over a minute.
func (d badDay) openStream() io.ReadCloser {
	response := testenv.Must(body{Prompt: ids(100), MaxTokens: 3900, Stream: true}.send(d.t.Context(), d.URLs()[0], nil)) //nolint:bodyclose // the cleanup does
	d.t.Cleanup(func() { response.Body.Close() })
	testenv.Must(response.Body.Read(make([]byte, 1)))
	return response.Body
}

func (d badDay) askShort() answer {
	return body{Prompt: ids(100), MaxTokens: 1}.ask(d.t, d.URLs()[0], nil)
}

func behindProxy(workers int) Config {
	config := testConfig()
	config.Workers, config.Routing.Policy = workers, route.RoundRobin
	return config
}

func TestAKillCutsStreamsAndLosesEveryCache(t *testing.T) {
	config := behindProxy(1)
	config.Routing.Policy, config.Routing.BlockSize, config.LogDir = route.Unified, 16, t.TempDir()
	config.Simulator.Engine.HostBytes, config.Simulator.Engine.Cost.HostGBps = 1<<30, 40
	d := newBadDay(t, config, cluster.Event{Action: cluster.Kill, Workers: 1})
	// So many failures in a row would make the proxy rest a worker of which it knew nothing.
	var streams []io.Reader
	for range 6 {
		streams = append(streams, d.openStream())
	}
	if got := d.askShort().usage.Cached; got != 96 {
		t.Errorf("%d tokens are cached before the kill", got)
	}
	d.begin()
	d.await("0 killed 6")
	<-d.changes
	for _, stream := range streams {
		if rest, err := io.ReadAll(stream); err == nil || strings.Contains(string(rest), "error") {
			t.Errorf("a stream ends with %v after %q, want it cut", err, rest)
		}
	}
	if got := d.askShort(); got.usage.Completion != 1 || got.usage.Cached != 0 {
		t.Errorf("after the restart: %+v, want a token and nothing cached", got)
	}
	var rows []schema.BreakdownRow
	testenv.Eventually(t, "the breakdown", func() bool {
		rows = readLog[schema.BreakdownRow](t, config.LogDir, schema.BreakdownFile)
		return len(rows) == 8
	})
	for _, row := range rows {
		if last := row.Outcome == schema.Finished && row.Candidates[0].NumRequests < 6; last && row.CacheHit > 0 {
			t.Errorf("the router believes in a lost cache: %+v", row)
		}
	}
}

func TestALostWorkerGetsNoRequestAndShowsAsDown(t *testing.T) {
	d := newBadDay(t, behindProxy(2), cluster.Event{Action: cluster.Lose, Workers: 1})
	d.askShort()
	stream := d.openStream()
	d.begin()
	lost := d.await("1 killed 1")
	if _, err := io.ReadAll(stream); err == nil {
		t.Error("the stream is whole")
	}
	for range 4 {
		if got := d.askShort(); got.usage.Cached != 96 {
			t.Errorf("got %+v, want a hit on the other worker", got)
		}
	}
	if page := get(t, lost.URL+"/metrics"); !strings.Contains(page, `"code":503`) {
		t.Errorf("its /metrics answers %.100s", page)
	}
	d.Kill(0)
	if got := d.askShort(); got.status != http.StatusBadGateway {
		t.Errorf("without a worker the proxy answers %+v", got)
	}
}

func TestARollingRestartWaitsForEachWorkersRequests(t *testing.T) {
	d := newBadDay(t, behindProxy(2), cluster.Event{Action: cluster.Rolling, Workers: 1})
	stream := d.openStream()
	d.begin()
	d.await("0 draining 1")
	for range 3 {
		d.askShort()
	}
	if got := metric(t, d.URLs()[2], "generation_tokens_total"); got != 3 || len(d.changes) > 0 {
		t.Errorf("the other worker has served %v of 3 requests, and %d more changes have come", got, len(d.changes))
	}
	stream.Close()
	d.await("0 gone 0", "0 ready 0", "1 draining 0", "1 gone 0", "1 ready 0")
	for range 2 {
		if got := d.askShort(); got.usage.Completion != 1 || got.usage.Cached != 0 {
			t.Errorf("got %+v, want a token and nothing cached", got)
		}
	}
}

func TestAddedWorkersServeWithAllTheirRanks(t *testing.T) {
	for _, connector := range []route.Connector{route.NIXL, route.Mooncake} {
		config := testConfig()
		config.Workers, config.PrefillWorkers, config.DecodeWorkers = 0, 1, 1
		config.Routing.Connector, config.Simulator.Ranks = connector, 2
		d := newBadDay(t, config, cluster.Event{Action: cluster.Add, Workers: 1, Side: schema.Decode}, cluster.Event{Action: cluster.Add, Workers: 1, Side: schema.Prefill})
		d.askShort()
		d.begin()
		added := []schema.EventRow{d.await("2 starting 0", "2 ready 0"), d.await("3 starting 0", "3 ready 0")}
		for range 4 {
			if got := d.askShort(); got.usage.Completion != 1 {
				t.Errorf("%s: got %+v", connector, got)
			}
		}
		for _, row := range added {
			page := get(t, row.URL+"/metrics")
			for _, rank := range []string{"0", "1"} {
				if !strings.Contains(page, `vllm:prompt_tokens_total{engine="`+rank+`",model_name="turnload-sim"} 100`) {
					t.Errorf("%s: rank %s of the new %s worker has not had its turn", connector, rank, row.Role)
				}
			}
		}
	}
}

func TestAWorkerThatIsDownAnswersNoRequest(t *testing.T) {
	c, _ := startCluster(t, testConfig(), func(err error) { t.Error(err) })
	c.Kill(0)
	if response, err := (body{Prompt: ids(10)}).send(t.Context(), c.URLs()[0], nil); err == nil {
		t.Errorf("it answers %s", read(t, response, err))
	}
}
