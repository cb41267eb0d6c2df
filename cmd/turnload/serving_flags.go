package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

const listenHelp = "listen on `HOST:PORT`; port 0 picks a free one"

// registerServing adds the flags of a command that passes requests on: proxy and record.
func registerServing(flags *pflag.FlagSet, s *proxy.Serving, maxBody uint64) {
	s.MaxBody = int(maxBody)
	flags.Func("max-body", "refuse a request body above `SIZE` (default "+humanize.IBytes(maxBody)+")", s.SetMaxBody)
	flags.Func("body-memory", "answer 503 while all bodies together take `SIZE`; one may take half (default: twice --max-body, at least 1 GiB)", s.SetBodyMemory)
	flags.StringSliceVar(&s.AllowedHosts, "allow-host", nil, "on loopback, also take requests with this `NAME` in Host or Origin")
	registerExposeState(flags, &s.ExposeState)
	flags.DurationVar(&s.Grace, "grace", 10*time.Minute, "how long open requests get to finish after SIGTERM or Ctrl-C")
	flags.StringVar(&s.Trust.CACert, "ca-cert", "", "trust the certificates in this PEM `file` instead of the system's")
	flags.BoolVar(&s.Trust.Insecure, "insecure", false, "do not verify the server's certificate")
}

func registerExposeState(flags *pflag.FlagSet, expose *bool) {
	flags.BoolVar(expose, "expose-state", false, "let other machines read the proxy's /breakdown and /worker_state, which name every client's session")
}

// sayLent tells which credentials the callers get.
func sayLent(w io.Writer, key string, servers ...transport.Endpoint) {
	var lent []string
	if key != "" {
		lent = append(lent, "the key in $"+proxy.KeyVariable)
	}
	if slices.ContainsFunc(servers, func(e transport.Endpoint) bool { return e.User != nil || e.Query != "" }) {
		lent = append(lent, "the credentials or query in a server's URL")
	}
	if len(lent) > 0 {
		fmt.Fprintf(w, "Lending %s to every caller, on the model's routes only.\n", strings.Join(lent, " and "))
	} else if os.Getenv(client.KeyVariable) != "" {
		fmt.Fprintf(w, "Callers bring their own keys: $%s is not lent to them. To lend one, set $%s.\n", client.KeyVariable, proxy.KeyVariable)
	}
}

// takeoverTime is how long a port may stay in use, as by a process that has only just been told to stop.
const takeoverTime = 2 * time.Second

func takePort(address string) (*serve.Listener, error) {
	listener, err := serve.Listen(address)
	for start := time.Now(); errors.Is(err, syscall.EADDRINUSE) && time.Since(start) < takeoverTime; {
		time.Sleep(time.Millisecond)
		listener, err = serve.Listen(address)
	}
	if errors.Is(err, serve.ErrAddress) {
		return nil, usagef("--listen: %w", err)
	}
	return listener, err
}

func sayWhenStopping(ctx context.Context, w io.Writer, grace time.Duration) (cancel func() bool) {
	return context.AfterFunc(ctx, func() {
		fmt.Fprintf(w, "Stopping: open requests get %s to finish. A second signal cuts them.\n", grace)
	})
}
