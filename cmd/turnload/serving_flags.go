package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

// upstreamKeyVariable is not the load commands' own, whose key was never meant for every caller of a proxy.
const upstreamKeyVariable = "TURNLOAD_UPSTREAM_API_KEY"

// servingFlags are those of a command that passes requests on: proxy and record.
type servingFlags struct {
	listen, maxBody, bodyMemory string
	access                      proxy.Access
	grace                       time.Duration
	tls                         setup.Trust
}

func (f *servingFlags) register(cmd *cobra.Command, listen string, maxBody uint64) {
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", listen, "listen on `HOST:PORT`; port 0 picks a free one")
	flags.StringVar(&f.maxBody, "max-body", humanize.IBytes(maxBody), "refuse a request body above `SIZE`")
	flags.StringVar(&f.bodyMemory, "body-memory", humanize.IBytes(max(serve.DefaultBodyMemory, 2*maxBody)), "answer 503 while all bodies together take `SIZE`; one may take half")
	flags.StringSliceVar(&f.access.AllowedHosts, "allow-host", nil, "on loopback, also take requests with this `NAME` in Host or Origin")
	registerExposeState(flags, &f.access.ExposeState)
	flags.DurationVar(&f.grace, "grace", 10*time.Minute, "how long open requests get to finish after SIGTERM or Ctrl-C")
	flags.StringVar(&f.tls.CACert, "ca-cert", "", "trust the certificates in this PEM `file` instead of the system's")
	flags.BoolVar(&f.tls.Insecure, "insecure", false, "do not verify the server's certificate")
}

func registerExposeState(flags *pflag.FlagSet, expose *bool) {
	flags.BoolVar(expose, "expose-state", false, "let other machines read the proxy's /breakdown and /worker_state, which name every client's session")
}

func (f *servingFlags) parse(flags *pflag.FlagSet) (s proxy.Serving, err error) {
	size, sizeErr := humanize.ParseBytes(f.maxBody)
	memory, memoryErr := humanize.ParseBytes(f.bodyMemory)
	s = proxy.Serving{Access: f.access, MaxBody: int(size), Grace: f.grace}
	s.Key = strings.TrimSpace(os.Getenv(upstreamKeyVariable))
	switch {
	case sizeErr != nil || size == 0 || size > 1<<30:
		return s, errors.New("--max-body must be a size up to 1GiB, such as 64MiB")
	case memoryErr != nil || memory < 1<<20 || memory > 1<<40:
		return s, errors.New("--body-memory must be a size from 1MiB to 1TiB, such as 4GiB")
	case f.grace < 0:
		return s, errors.New("--grace must not be negative")
	case slices.ContainsFunc(s.AllowedHosts, func(name string) bool { return name == "" || strings.ContainsAny(name, "/*") }):
		return s, errors.New("--allow-host takes a host's whole name, such as llm.example.com")
	case strings.ContainsFunc(s.Key, unicode.IsControl):
		return s, fmt.Errorf("$%s has a line break or another control character", upstreamKeyVariable)
	}
	if flags.Changed("body-memory") { // else it makes room for any --max-body
		s.BodyMemory = int64(memory)
	}
	s.TLS, err = f.tls.ReadTLS()
	return s, err
}

// sayLent tells which credentials the callers get.
func sayLent(w io.Writer, key string, servers ...transport.Endpoint) {
	var lent []string
	if key != "" {
		lent = append(lent, "the key in $"+upstreamKeyVariable)
	}
	if slices.ContainsFunc(servers, func(e transport.Endpoint) bool { return e.User != nil || e.Query != "" }) {
		lent = append(lent, "the credentials or query in a server's URL")
	}
	if len(lent) > 0 {
		fmt.Fprintf(w, "Lending %s to every caller, on the model's routes only.\n", strings.Join(lent, " and "))
	} else if os.Getenv(client.KeyVariable) != "" {
		fmt.Fprintf(w, "Callers bring their own keys: $%s is not lent to them. To lend one, set $%s.\n", client.KeyVariable, upstreamKeyVariable)
	}
}

// takeoverTime is how long a port may stay in use, as by a process that has only just been told to stop.
const takeoverTime = 2 * time.Second

func (f *servingFlags) open() (*serve.Listener, error) {
	listener, err := serve.Listen(f.listen)
	for start := time.Now(); errors.Is(err, syscall.EADDRINUSE) && time.Since(start) < takeoverTime; {
		time.Sleep(time.Millisecond)
		listener, err = serve.Listen(f.listen)
	}
	if errors.Is(err, serve.ErrAddress) {
		return nil, usagef("--listen: %w", err)
	}
	return listener, err
}

func sayStopping(w io.Writer, grace time.Duration) {
	fmt.Fprintf(w, "Stopping: open requests get %s to finish. A second signal cuts them.\n", grace)
}
