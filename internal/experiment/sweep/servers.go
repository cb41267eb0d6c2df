package sweep

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	// startTimeout is how long servers get to answer, unless the cell sets wait. Large models load slowly.
	startTimeout = 30 * time.Minute
	pollTimeout  = 15 * time.Second
	pollInterval = 100 * time.Millisecond
	// flushDelay lets the last steps reach the step log, which is written every 0.1 s.
	// On SIGTERM vLLM may kill its engine process before that has closed the log.
	flushDelay = time.Second
)

// Servers are what a cell starts for each of its runs.
type Servers struct {
	// Values reach the commands only through the environment, where no shell takes them for syntax.
	folder.Servers
	// Ready holds URLs that must answer with 200 before the run, beside the cell's endpoints or workers.
	Ready []string
	// Flags holds the cell's settings, as TURNLOAD_FLAG=value.
	Flags []string
	// Dir is where the commands run.
	Dir string
}

// fingerprints returns what the results keep of the commands and variables. A
// variable that is named like a secret has none, so that a key can be rotated.
func (s Servers) fingerprints() folder.Servers {
	kept := folder.Servers{Commands: s.Commands}
	for _, variable := range s.Env {
		if name, _, _ := strings.Cut(variable, "="); client.IsSecretName(name) {
			variable = name + "=" + client.Hidden
		}
		kept.Env = append(kept.Env, variable)
	}
	return kept.Fingerprints()
}

// comparison returns a test of whether a run's servers were started as s would start them.
func (s Servers) comparison() func(earlier folder.Servers) bool {
	fingerprints := sync.OnceValue(s.fingerprints)
	return func(earlier folder.Servers) bool {
		now, same := s.Servers, matchesHidden
		if earlier.Fingerprinted {
			now, same = fingerprints(), func(a, b string) bool { return a == b }
		}
		return slices.EqualFunc(earlier.Commands, now.Commands, same) && (len(now.Commands) == 0 || slices.EqualFunc(earlier.Env, now.Env, same))
	}
}

// matchesHidden reports whether shown is text, but for parts that are hidden.
func matchesHidden(shown, text string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(shown), regexp.QuoteMeta(client.Hidden), ".*")
	matches, _ := regexp.MatchString("(?s)^"+pattern+"$", text) // what does not compile matches nothing
	return matches
}

// startedServers are the servers of one run.
type startedServers struct {
	Servers
	spec      *run.Spec
	processes []*process
}

// start returns once the servers answer. A server that ends calls died, which
// must cancel ctx. On an error nothing is left running.
func (s Servers) start(ctx context.Context, died context.CancelCauseFunc, spec *run.Spec, cell string, stderr io.Writer) (stop func() error, err error) {
	started := &startedServers{Servers: s, spec: spec}
	if started.awaitReady(ctx, 0) == nil {
		return nil, errors.New("a server already answers at the cell's address, and would be measured in place of the cell's own; stop it first")
	}
	var stopping atomic.Bool
	stopAll := sync.OnceFunc(func() {
		stopping.Store(true)
		var all sync.WaitGroup
		secrets := s.secrets(spec.Client())
		for i, p := range started.processes {
			all.Go(func() {
				p.stop()
				if err := hideInLog(started.logPath(i), secrets); err != nil {
					fmt.Fprintf(stderr, "%s may hold secrets, which could not be hidden: %v\n", started.logPath(i), err)
				}
			})
		}
		all.Wait()
	})
	err = started.launch(cell)
	for i, p := range started.processes {
		go func() {
			<-p.ended
			if !stopping.Load() {
				died(fmt.Errorf("server %d ended (%w); see %s", i, p.status, started.logPath(i)))
			}
		}()
	}
	if err == nil {
		fmt.Fprintf(stderr, "Waiting for the cell's servers, whose output is in %s\n", filepath.Join(spec.Out, "server_*.log"))
		err = started.awaitReady(ctx, cmp.Or(spec.Wait(), startTimeout))
	}
	if err != nil {
		stopAll()
		return nil, err
	}
	return sync.OnceValue(func() error {
		defer stopAll()
		// A command may outlive a server that it started in the background.
		if err := started.awaitReady(ctx, 0); err != nil && ctx.Err() == nil {
			return fmt.Errorf("a server stopped answering during the run: %w", err)
		}
		select {
		case <-time.After(flushDelay):
		case <-ctx.Done():
		}
		return nil
	}), nil
}

func (s *startedServers) logPath(i int) string {
	return filepath.Join(s.spec.Out, fmt.Sprintf("server_%d.log", i))
}

func (s *startedServers) launch(cell string) error {
	dir, err := filepath.Abs(s.spec.Out)
	if err = errors.Join(err, os.MkdirAll(dir, 0o777)); err != nil {
		return err
	}
	if err := folder.WriteJSON(filepath.Join(dir, folder.ServersFile), s.fingerprints()); err != nil {
		return err
	}
	for i, command := range s.Commands {
		env := slices.Concat(s.Flags, []string{
			"TURNLOAD_CELL=" + cell, "TURNLOAD_RUN_DIR=" + dir, fmt.Sprint("TURNLOAD_SERVER_INDEX=", i),
			"AGENTIC_STEP_LOG_PATH=" + filepath.Join(dir, fmt.Sprintf("engine_%d.jsonl", i)),
		}, s.Env)
		p, err := startProcess(command, s.Dir, env, s.logPath(i))
		if err != nil {
			return fmt.Errorf("starting server %d: %w", i, err)
		}
		s.processes = append(s.processes, p)
	}
	return nil
}

// awaitReady returns why the servers do not all answer within wait, or nil if they do.
func (s *startedServers) awaitReady(ctx context.Context, wait time.Duration) error {
	deadline := time.Now().Add(wait)
	config := s.spec.Client()
	config.Endpoints = s.spec.OwnURLs()
	_, err := client.Discover(ctx, config, wait)
	for _, url := range s.Ready {
		if err != nil {
			break
		}
		for err = get(ctx, url, config.TLS); err != nil && ctx.Err() == nil && time.Now().Before(deadline); err = get(ctx, url, config.TLS) {
			time.Sleep(pollInterval)
		}
	}
	return cmp.Or(context.Cause(ctx), err)
}

func get(ctx context.Context, url string, trust *tls.Config) error {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	endpoint, _ := transport.ParseURL(url) // the plan's reader has checked it
	pool := transport.NewPool(endpoint, trust)
	defer pool.Close()
	status, _, err := pool.Fetch(ctx, &transport.Request{Close: true}, 16<<20)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", endpoint, err)
	case status != http.StatusOK:
		return fmt.Errorf("%s: HTTP %d", endpoint, status)
	}
	return nil
}
