package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"
)

// supervision is the hidden flag of a server that another turnload command has
// started. Such a server outlives Ctrl-C, so that its parent can finish its
// records, and stops when its standard input closes, so that it never outlives its parent.
type supervision struct{ on bool }

func (s *supervision) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&s.on, "supervised", false, "ignore Ctrl-C, say nothing, and stop when standard input closes")
	cmd.Flags().Lookup("supervised").Hidden = true
}

// context returns the context whose end stops the server.
func (s *supervision) context(cmd *cobra.Command) context.Context {
	if !s.on {
		return cmd.Context()
	}
	signal.Ignore(os.Interrupt)
	ctx, cancel := context.WithCancel(cmd.Context())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, cmd.InOrStdin()) // an error means the parent is gone, too
	}()
	return ctx
}

// notices returns where to say what is no failure.
func (s *supervision) notices(cmd *cobra.Command) io.Writer {
	if s.on {
		return io.Discard
	}
	return cmd.ErrOrStderr()
}

// grace returns how long open streams get to finish: no time at all once the parent is done.
func (s *supervision) grace(usual time.Duration) time.Duration {
	if s.on {
		return 0
	}
	return usual
}
