package run

import (
	"context"
	"io"
	"slices"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/setup"
)

// A Connection is a server that is up.
type Connection struct {
	client.Discovery
	// Scrape includes the built-in simulator's workers.
	Scrape []scrape.Target
	// Basis is that of the worker of a 'turnload sim' that the run did not start, unless that is the built-in one.
	Basis *worker.Basis

	child *child
}

// Connect starts the set-up's cluster in a child process, if it has one, and asks the
// endpoints what they serve. The child keeps its logs in logDir, unless that is empty.
func Connect(ctx context.Context, s *setup.Settings, logDir string, stderr io.Writer) (_ *Connection, err error) {
	c, config := &Connection{Scrape: s.ScrapeTargets()}, s.Client()
	if s.Cluster != nil {
		c.child, err = startChild(ctx, ChildSpec{*s.Cluster, logDir, s.Cluster.Routing.Seed, s.EventPlan()}, stderr)
		if err != nil {
			return nil, err
		}
		config.Endpoints = c.child.urls[:1]
		for i, url := range c.child.urls[1:] {
			target, _ := scrape.ParseTarget(url) // the simulator prints plain URLs
			if i < s.Cluster.PrefillWorkers {
				target.Role = schema.Prefill
			} else if s.Disaggregated() {
				target.Role = schema.Decode
			}
			c.Scrape = append(c.Scrape, target)
		}
	}
	c.Discovery, err = client.Discover(ctx, config, s.Wait())
	var scraped []string
	if err == nil {
		scraped, err = scrape.Check(ctx, s.ScrapeTargets())
	}
	if err != nil {
		_, _ = c.Close() // the first error is the cause
		return nil, err
	}
	if !s.BuiltIn() {
		c.Basis = worker.LeastTrusted(slices.Concat(c.Bases, scraped), config.Secrets().Clean)
	}
	if note := s.DescribeKey(); note != "" {
		c.Notes = append(c.Notes, note)
	}
	return c, nil
}

// Close stops the child process, if c is not nil and has one. For the simulator it returns
// the p99 of how late its steps ran.
func (c *Connection) Close() (lateness *float64, err error) {
	if c == nil || c.child == nil {
		return nil, nil
	}
	return c.child.stop()
}
