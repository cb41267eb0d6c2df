package run

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/metrics"
)

const (
	idleTimeout = 10 * time.Minute
	idlePause   = 500 * time.Millisecond
	// canaries is how many tiny requests in a row must be answered promptly.
	canaries = 3
	// gaugePatience is how long a count of requests may stand still before it is
	// taken to be stuck. A KV pool gets poolPatience times that.
	gaugePatience = 10 * time.Second
	poolPatience  = 6
)

// An IdleGate keeps one run's backlog out of the next: a server may go on with
// requests whose client has left. The zero value is ready.
type IdleGate struct {
	// usual is, by URL, the latency of a tiny request before the first run.
	usual    map[string]time.Duration
	gauges   map[string]*gaugeWatch
	patience time.Duration // in place of gaugePatience
}

// Wait returns when the server's workers report no request and no used KV cache,
// as far as they export that and it moves, and a one-token request is about as quick
// as it was before the first run. What it has to leave as it is becomes a warning of the run.
// The built-in simulator starts anew for every run.
func (g *IdleGate) Wait(ctx context.Context, s *Spec, stderr io.Writer) error {
	if s.BuiltIn() {
		return nil
	}
	config := s.Client()
	config.Endpoints = s.OwnURLs()
	found, err := client.Discover(ctx, config, s.Wait())
	if err != nil {
		return err
	}
	c, err := client.New(found.Config, false)
	if err != nil {
		return err
	}
	defer c.Close()

	targets := s.MetricsPages()
	if g.usual == nil {
		g.usual, g.gauges = make(map[string]time.Duration), make(map[string]*gaugeWatch)
	}
	deadline, told := time.Now().Add(idleTimeout), false
	for {
		late := time.Now().After(deadline)
		signs, busy := g.readGauges(ctx, targets)
		if busy == "" || late {
			busy = g.sendCanaries(ctx, c)
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case busy == "" && len(signs) == 0:
			return nil
		case busy == "":
			message := "The run starts although " + strings.Join(signs, ", and ") +
				", since small requests are quick. That may be a stuck gauge, other users, or what cancelled requests left; a restart of the server tells."
			s.warnings = []folder.Warning{{Code: warning.ServerNotIdle, Message: message}}
			fmt.Fprintln(stderr, message)
			return nil
		case late:
			return fmt.Errorf("the server did not go idle within %v: %s", idleTimeout, busy)
		case !told:
			fmt.Fprintf(stderr, "Waiting for the server to go idle: %s\n", busy)
			told = true
		}
		time.Sleep(idlePause)
	}
}

// readGauges returns the signs that the server is not idle, and one that is worth waiting for, or "".
func (g *IdleGate) readGauges(ctx context.Context, targets []scrape.Target) (signs []string, busy string) {
	for _, target := range targets {
		url := target.Endpoint.String()
		if g.gauges[url] == nil {
			g.gauges[url] = new(gaugeWatch)
		}
		// A worker that does not say is left to the canaries.
		row := scrape.Once(ctx, target)
		now := reading{requests: stats.Or(row.Running, 0) + stats.Or(row.Waiting, 0), kvUsage: stats.Or(row.KVUsage, 0)}
		amiss, wait := g.gauges[url].observe(now, time.Now(), cmp.Or(g.patience, gaugePatience))
		if amiss != "" {
			signs = append(signs, url+" "+amiss)
		}
		if wait {
			busy = cmp.Or(busy, url+" "+amiss)
		}
	}
	return signs, busy
}

// sendCanaries returns the sign that small requests are not quick, or "".
func (g *IdleGate) sendCanaries(ctx context.Context, c *client.Client) string {
	for endpoint, url := range c.Endpoints() {
		usual, known := g.usual[url]
		if !known {
			c.DoAndAdapt(ctx, canary(endpoint)) // a server's first request may compile kernels, and would pass for usual
		}
		var slowest time.Duration
		for range canaries {
			result := c.DoAndAdapt(ctx, canary(endpoint))
			if known && result.Status != metrics.StatusOK {
				return url + " failed a request: " + result.Message
			} else if result.Status != metrics.StatusOK {
				return "" // it never worked, and the run will say why
			}
			slowest = max(slowest, result.Finish.Sub(result.Dispatch))
		}
		if !known {
			g.usual[url] = slowest
		} else if slowest > 2*usual+50*time.Millisecond {
			return fmt.Sprintf("%s took %v for one token, and %v before", url, slowest.Round(time.Millisecond), usual.Round(time.Millisecond))
		}
	}
	return ""
}

// canary returns a tiny request that suits every API.
func canary(endpoint int) *client.Request {
	prompt := wire.IDPrompt(10, 11, 12, 13)
	prompt.Conversation = &wire.Conversation{Messages: []wire.Message{{Role: wire.RoleUser, Text: []byte("Hi")}}}
	return &client.Request{Endpoint: endpoint, MaxTokens: 1, Prompt: prompt}
}
