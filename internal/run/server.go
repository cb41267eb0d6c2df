package run

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/result/folder"
)

// A Server says what to send load to: the Config's endpoints or, if it has none,
// a child process that the run starts.
type Server struct {
	client.Config
	// Wait is how long to poll for a server that is starting.
	Wait   time.Duration
	Scrape []scrape.Target

	// Proxy holds the flags of a proxy to start before the user's ProxyWorkers.
	Proxy, ProxyWorkers []string
	// Otherwise Simulator holds the flags of the simulator, which has so many Workers.
	Simulator []string
	Workers   int
	// PrefillWorkers is how many of the child's workers do prefill alone.
	PrefillWorkers int
}

// BuiltIn reports whether the server is the built-in simulator.
func (s *Server) BuiltIn() bool { return len(s.Endpoints) == 0 && len(s.Proxy) == 0 }

// A Connection is a Server that is up.
type Connection struct {
	client.Discovery
	// Scrape includes the built-in simulator's workers.
	Scrape []scrape.Target

	child *child
}

// Connect starts the server's child process, if it has one, and asks the
// endpoints what they serve. The child keeps its logs in logDir, unless that is empty.
func (s Server) Connect(ctx context.Context, logDir string, stderr io.Writer) (*Connection, error) {
	c := &Connection{Scrape: slices.Clone(s.Scrape)}
	var err error
	if len(s.Endpoints) == 0 {
		if c.child, err = s.start(ctx, logDir, stderr); err != nil {
			return nil, err
		}
		s.Endpoints = c.child.urls[:1]
		for i, url := range c.child.urls[1:] {
			target, _ := scrape.ParseTarget(s.role(i) + url) // the simulator prints plain URLs
			c.Scrape = append(c.Scrape, target)
		}
	}
	if c.Discovery, err = client.Discover(ctx, s.Config, s.Wait); err != nil {
		_, _ = c.Close() // the first error is the cause
		return nil, err
	}
	return c, nil
}

func (s *Server) start(ctx context.Context, logDir string, stderr io.Writer) (*child, error) {
	args, urls, log := append([]string{"sim"}, s.Simulator...), 1+s.Workers, "--log-dir="+logDir
	if !s.BuiltIn() {
		args, urls, log = append([]string{"proxy"}, s.Proxy...), 1, "--log="+filepath.Join(logDir, folder.BreakdownFile)
	}
	if logDir != "" {
		args = append(args, log)
	}
	return startChild(ctx, args, urls, stderr)
}

func (s *Server) role(worker int) string {
	switch {
	case s.PrefillWorkers == 0:
		return ""
	case worker < s.PrefillWorkers:
		return scrape.Prefill + "="
	}
	return scrape.Decode + "="
}

// Close stops the child process, if there is one. For the simulator it returns
// the p99 of how late its steps ran.
func (c *Connection) Close() (lateness *float64, err error) {
	if c.child == nil {
		return nil, nil
	}
	return c.child.stop()
}
