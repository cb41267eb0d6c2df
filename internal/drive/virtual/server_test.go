package virtual

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// fates says of each request, in the order of their ends, where it ran and how it ended.
func fates(records []metrics.Record) (fates []string) {
	for _, r := range records {
		fate := fmt.Sprintf("%s %s", stats.Or(r.RoutedInstance, "nowhere"), stats.Or(r.ErrorKind, "ok"))
		if r.Status == metrics.StatusOK {
			fate += fmt.Sprint(" ", *r.CachedTokens)
		}
		fates = append(fates, fate)
	}
	return fates
}

// samePrompt takes 20 ms to prefill, and 100 ms to decode.
func samePrompt(atMs int) shot { return shot{atMs: atMs, input: 1024, output: 11, hashIDs: "1,2"} }

func TestWorkersFailJoinAndLeave(t *testing.T) {
	events := []event{
		{255, func(c *Cluster) { c.Kill(0) }},
		{400, func(c *Cluster) { c.Join(route.Colocated) }},
		{555, func(c *Cluster) { c.Drain(1) }},
		{700, func(c *Cluster) { c.Restart(0) }},
	}
	want := []string{
		"http://sim-0 ok 0",
		"http://sim-0 truncated", // killed while it decodes
		"nowhere http",
		"http://sim-1 ok 0", // finished while it drains
		"http://sim-0 ok 0", // the cache is gone
		"http://sim-0 ok 1008",
	}
	for _, fullLogs := range []bool{false, true} {
		var down []bool
		options := Options{Dir: t.TempDir(), FullLogs: fullLogs, ScrapeInterval: 330 * time.Millisecond, OnScrape: func(row schema.ScrapeRow) {
			if row.URL == "http://sim-0/metrics" {
				down = append(down, row.Down)
			}
		}}
		arrivals := shots(t, samePrompt(0), samePrompt(200), samePrompt(300), samePrompt(500), samePrompt(800), samePrompt(1000))
		if got := fates(playWith(t, events, oneWorker(), options, session.Player{}, arrivals)); !slices.Equal(got, want) {
			t.Errorf("full logs %v: got %q, want %q", fullLogs, got, want)
		}
		if want := []bool{false, true, true, false, false}; !slices.Equal(down, want) {
			t.Errorf("the scrapes say that the first worker is down: %v, want %v", down, want)
		}
	}
}

func TestADisaggregatedRequestFailsWithAWorkerThatItStillNeeds(t *testing.T) {
	const prefill, decode = 0, 2
	// The prefill ends at 20 ms, and the first token comes at 31 ms.
	for _, test := range []struct {
		index, atMs int
		want        metrics.Status
	}{
		{prefill, 15, metrics.StatusError},
		{prefill, 21, metrics.StatusError},
		{prefill, 50, metrics.StatusOK},
		{decode, 15, metrics.StatusError},
		{decode, 50, metrics.StatusError},
	} {
		config := testConfig()
		disaggregate(&config)
		kill := event{test.atMs, func(c *Cluster) { c.Kill(test.index) }}
		if got := playWith(t, []event{kill}, config, Options{}, session.Player{}, shots(t, samePrompt(0)))[0].Status; got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
