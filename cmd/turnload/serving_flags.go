package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/wire/serve"
)

// servingFlags are those of a command that passes requests on: proxy and record.
type servingFlags struct {
	listen, maxBody string
	grace           time.Duration
	tls             tlsFlags
}

func (f *servingFlags) register(cmd *cobra.Command, listen string, maxBody uint64) {
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", listen, "listen on `HOST:PORT`; port 0 picks a free one")
	flags.StringVar(&f.maxBody, "max-body", humanize.IBytes(maxBody), "refuse a request body above `SIZE`")
	flags.DurationVar(&f.grace, "grace", 10*time.Minute, "how long open requests get to finish after SIGTERM or Ctrl-C")
	f.tls.register(flags)
}

func (f *servingFlags) parse() (trust *tls.Config, maxBody int, err error) {
	size, err := humanize.ParseBytes(f.maxBody)
	switch {
	case err != nil || size == 0 || size > 1<<30:
		return nil, 0, errors.New("--max-body must be a size up to 1GiB, such as 64MiB")
	case f.grace < 0:
		return nil, 0, errors.New("--grace must not be negative")
	}
	trust, err = f.tls.config()
	return trust, int(size), err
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
