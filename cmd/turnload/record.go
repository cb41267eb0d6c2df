package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/drive/record"
	"github.com/turnload/turnload/internal/ingest/recording"
)

func newRecordCommand() *cobra.Command {
	var options record.Options
	var listen string
	cmd := &cobra.Command{
		Use:   "record --upstream URL -o FILE",
		Short: "Record agents' traffic as a trace that holds no text",
		Long: `Stand between agents and their server, pass everything on unchanged, and add one
row to FILE for each completion, chat, Messages or Responses request. The URL for
the agents is the first line of standard output.

A row has times, token counts and keyed hashes, and no text. The key is made on
first use and kept apart from the recording; only recording needs it. FILE is a
trace like any other, also while it grows, and a restart goes on with it.
It may be rotated at any time; SIGHUP reopens it.`,
		Example: `  turnload record --upstream http://127.0.0.1:8000 -o traffic.jsonl
  turnload trace stats traffic.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runRecord(cmd, &options, listen) },
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&options.URL, "upstream", "", "the server's `URL`")
	set.StringVarP(&options.Out, "out", "o", "", "add the rows to `FILE`")
	set.StringVar(&options.KeyFile, "key-file", "", "read the hashes' key from `FILE`, or make it there (default turnload/record.key in the user's configuration folder)")
	set.StringVar(&listen, "listen", "127.0.0.1:9400", listenHelp)
	registerServing(set, &options.Serving, 1<<30)
	return cmd
}

func runRecord(cmd *cobra.Command, options *record.Options, listen string) error {
	notices := cmd.ErrOrStderr()
	tap, err := options.Tap(os.Getenv)
	if err != nil {
		return usage(err)
	}
	tap.Notify = func(message string) { fmt.Fprintln(notices, "turnload record:", message) }
	listener, err := takePort(listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := tap.CheckListener(listener); err != nil {
		return usage(err)
	}
	recorder, err := options.Open(notices, tap.Notify)
	if err != nil {
		return usage(err)
	}
	tap.Observe = recorder.Observe
	defer onHangup(recorder.Reopen)()

	fmt.Fprintln(cmd.OutOrStdout(), listener.URL())
	fmt.Fprintf(notices, "Recording the traffic to %s.\n", tap.Upstream)
	sayLent(notices, tap.Key, tap.Upstream)
	defer sayWhenStopping(cmd.Context(), notices, tap.Grace)()
	err = errors.Join(tap.Serve(cmd.Context(), listener), recorder.Close())
	printRecorded(notices, recorder.Counts())
	return failed(err)
}

func printRecorded(w io.Writer, counts record.Counts) {
	fmt.Fprintf(w, "Requests recorded: %d. Dropped: %d not understood, %d for a slow disk, %d for failed writes, %d for lack of CPU.\n", counts.Recorded,
		counts.Dropped[recording.DropUnreadable], counts.Dropped[recording.DropBacklog], counts.Dropped[recording.DropWrite], counts.Dropped[recording.DropCPU])
	if counts.WithoutPrompt > 0 {
		fmt.Fprintf(w, "Requests recorded by their usage only: %d. What their prompts share will be estimated.\n", counts.WithoutPrompt)
	}
	if counts.WithoutUsage > 0 {
		fmt.Fprintf(w, "Answers without usage: %d. Their lengths will be estimated; a chat stream has usage only if the client asks for it.\n", counts.WithoutUsage)
	}
}
