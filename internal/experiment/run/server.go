package run

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/transport"
)

// A Server says what to send load to: the Config's endpoints or, if it has none,
// a child process that the run starts.
type Server struct {
	client.Config
	// Wait is how long to poll for a server that is starting.
	Wait   time.Duration
	Scrape []scrape.Target

	// Cluster is what to start, or nil if the Config has endpoints.
	Cluster *cluster.Config
	// SimulatorFlags spell a simulated Cluster for people, as flags of 'turnload sim'.
	SimulatorFlags []string
	// AfterLoad, if set, is called between the load and the report. Its error fails the run.
	AfterLoad func() error
}

// BuiltIn reports whether the server is the built-in simulator.
func (s *Server) BuiltIn() bool { return s.Cluster != nil && s.Cluster.Simulator != nil }

// Disaggregated reports whether the run starts a cluster of prefill and decode workers.
func (s *Server) Disaggregated() bool { return s.Cluster != nil && s.Cluster.Disaggregated() }

// OwnURLs returns the user's own servers: the endpoints, or the workers behind the run's proxy.
func (s *Server) OwnURLs() []string {
	if s.Cluster != nil && s.Cluster.Real != nil {
		return s.Cluster.Real.URLs
	}
	return s.Endpoints
}

// Addresses returns those, to which requests take the key and the headers.
func (s *Server) Addresses() []transport.Endpoint {
	var addresses []transport.Endpoint
	for _, url := range s.OwnURLs() {
		if address, err := transport.ParseURL(url); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// ScrapeHeaders returns the key and the extra headers, for a /metrics that asks for them.
func (s *Server) ScrapeHeaders() []wire.Header {
	var headers []wire.Header
	key := s.APIKey
	for _, text := range s.Headers {
		name, value, _ := strings.Cut(text, ":") // Validate refuses any other form
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if strings.EqualFold(name, "Authorization") {
			key = ""
		}
		if value != "" {
			headers = append(headers, wire.Header{Name: name, Value: value})
		}
	}
	if key != "" {
		headers = append(headers, wire.Header{Name: "Authorization", Value: "Bearer " + strings.TrimSpace(key)})
	}
	return headers
}

// MetricsPages returns the pages to scrape or, if none was named, each endpoint's own, which need not exist.
func (s *Server) MetricsPages() []scrape.Target {
	if len(s.Scrape) > 0 {
		return s.Scrape
	}
	var pages []scrape.Target
	for _, url := range s.Endpoints {
		if endpoint, err := transport.ParseEndpoint(url); err == nil {
			endpoint.Path += "/metrics"
			pages = append(pages, scrape.Target{Endpoint: endpoint, TLS: s.TLS, Headers: s.ScrapeHeaders()})
		}
	}
	return pages
}

// publicCluster returns the Cluster without the credentials in its URLs.
func (s *Server) publicCluster() *cluster.Config {
	if s.Cluster == nil {
		return nil
	}
	return s.Cluster.MapURLs(func(url string) string {
		endpoint, _ := transport.ParseEndpoint(url) // a faulty one has stopped the command
		return endpoint.String()
	})
}

// A Connection is a Server that is up.
type Connection struct {
	client.Discovery
	// Scrape includes the built-in simulator's workers.
	Scrape []scrape.Target

	child     *child
	afterLoad func() error
}

// Connect starts the server's child process, if it has one, and asks the
// endpoints what they serve. The child keeps its logs in logDir, unless that is empty.
func (s Server) Connect(ctx context.Context, logDir string, stderr io.Writer) (*Connection, error) {
	c := &Connection{Scrape: slices.Clone(s.Scrape), afterLoad: s.AfterLoad}
	own := s.Addresses()
	var err error
	if s.Cluster != nil {
		c.child, err = startChild(ctx, ChildSpec{*s.Cluster, logDir}, stderr)
		if err != nil {
			return nil, err
		}
		s.Endpoints = c.child.urls[:1]
		for i, url := range c.child.urls[1:] {
			target, _ := scrape.ParseTarget(s.role(i) + url) // the simulator prints plain URLs
			c.Scrape = append(c.Scrape, target)
		}
	}
	c.Discovery, err = client.Discover(ctx, s.Config, s.Wait)
	if err == nil {
		err = scrape.Check(ctx, s.Scrape)
	}
	if err != nil {
		_, _ = c.Close() // the first error is the cause
		return nil, err
	}
	if note := s.DescribeKey(own); note != "" {
		c.Notes = append(c.Notes, note)
	}
	return c, nil
}

func (s *Server) role(worker int) string {
	switch {
	case !s.Disaggregated():
		return ""
	case worker < s.Cluster.PrefillWorkers:
		return schema.Prefill + "="
	}
	return schema.Decode + "="
}

// Close stops the child process, if there is one. For the simulator it returns
// the p99 of how late its steps ran.
func (c *Connection) Close() (lateness *float64, err error) {
	if c.child != nil {
		lateness, err = c.child.stop()
	}
	if c.afterLoad != nil {
		err = errors.Join(err, c.afterLoad())
	}
	return lateness, err
}
