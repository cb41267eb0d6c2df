package run

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/transport"
	"github.com/turnload/turnload/metrics"
)

const (
	idleTimeout = 10 * time.Minute
	idlePause   = 500 * time.Millisecond
	// canaries is how many tiny requests in a row must be answered promptly.
	canaries = 3
)

// An IdleGate keeps one run's backlog out of the next: a server may go on with
// requests whose client has left. The zero value is ready.
type IdleGate struct {
	// usual is, by URL, the latency of a tiny request before the first run.
	usual map[string]time.Duration
}

// Wait returns when the server's workers report no request, as far as they
// export that, and a one-token request is about as quick as it was before the
// first run. The built-in simulator starts anew for every run.
func (g *IdleGate) Wait(ctx context.Context, s Server, stderr io.Writer) error {
	if s.BuiltIn() {
		return nil
	}
	if s.Cluster != nil {
		s.Endpoints = s.Cluster.Real.URLs
	}
	found, err := client.Discover(ctx, s.Config, s.Wait)
	if err != nil {
		return err
	}
	c, err := client.New(found.Config, false)
	if err != nil {
		return err
	}
	defer c.Close()

	targets := slices.Clone(s.Scrape)
	for _, url := range s.Endpoints {
		if endpoint, err := transport.ParseEndpoint(url); err == nil && len(s.Scrape) == 0 {
			endpoint.Path += "/metrics"
			targets = append(targets, scrape.Target{Endpoint: endpoint, TLS: s.TLS})
		}
	}
	deadline, told := time.Now().Add(idleTimeout), false
	for {
		busy := g.busy(ctx, c, targets)
		switch {
		case ctx.Err() != nil || busy == "":
			return context.Cause(ctx)
		case time.Now().After(deadline):
			return fmt.Errorf("the server did not go idle within %v: %s", idleTimeout, busy)
		case !told:
			fmt.Fprintf(stderr, "Waiting for the server to go idle: %s\n", busy)
			told = true
		}
		time.Sleep(idlePause)
	}
}

// busy returns the sign that the server is not idle, or "" if there is none.
func (g *IdleGate) busy(ctx context.Context, c *client.Client, targets []scrape.Target) string {
	for _, target := range targets {
		// A worker that does not say is left to the canaries.
		if n := scrape.Requests(ctx, target); n > 0 {
			return fmt.Sprintf("%s has %g requests", target.Endpoint, n)
		}
	}
	if g.usual == nil {
		g.usual = make(map[string]time.Duration)
	}
	for endpoint, url := range c.Endpoints() {
		var slowest time.Duration
		for range canaries {
			result := c.Do(ctx, canary(endpoint))
			if _, known := g.usual[url]; known && result.Status != metrics.StatusOK {
				return url + " failed a request: " + result.Message
			} else if result.Status != metrics.StatusOK {
				return "" // it never worked, and the run will say why
			}
			slowest = max(slowest, result.Finish.Sub(result.Dispatch))
		}
		g.usual[url] = cmp.Or(g.usual[url], slowest)
		if slowest > 2*g.usual[url]+50*time.Millisecond {
			return fmt.Sprintf("%s took %v for one token, and %v before", url, slowest.Round(time.Millisecond), g.usual[url].Round(time.Millisecond))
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
