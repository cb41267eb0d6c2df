package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/drive/record"
	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

type recordFlags struct {
	upstream, output, keyFile string
	serving                   servingFlags
}

func newRecordCommand() *cobra.Command {
	var flags recordFlags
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
		RunE: func(cmd *cobra.Command, _ []string) error { return runRecord(cmd, &flags) },
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&flags.upstream, "upstream", "", "the server's `URL`")
	set.StringVarP(&flags.output, "out", "o", "", "add the rows to `FILE`")
	set.StringVar(&flags.keyFile, "key-file", "", "read the hashes' key from `FILE`, or make it there (default turnload/record.key in the user's configuration folder)")
	flags.serving.register(cmd, "127.0.0.1:9400", 1<<30)
	return cmd
}

func runRecord(cmd *cobra.Command, flags *recordFlags) error {
	tap, err := flags.tap(cmd.Flags())
	if err != nil {
		return usage(err)
	}
	tap.Notify = func(message string) { fmt.Fprintln(cmd.ErrOrStderr(), "turnload record:", message) }
	listener, err := flags.serving.open()
	if err != nil {
		return err
	}
	defer listener.Close()
	if listensAt(listener, tap.Upstream) {
		return usagef("--upstream is the recorder's own address; give the server's")
	}
	recorder, err := flags.openRecorder(cmd.ErrOrStderr(), tap.Notify)
	if err != nil {
		return usage(err)
	}
	tap.Observe = recorder.Observe
	defer onHangup(recorder.Reopen)()

	fmt.Fprintln(cmd.OutOrStdout(), listener.URL())
	fmt.Fprintf(cmd.ErrOrStderr(), "Recording the traffic to %s.\n", tap.Upstream)
	sayLent(cmd.ErrOrStderr(), tap.Key, tap.Upstream)
	defer context.AfterFunc(cmd.Context(), func() { sayStopping(cmd.ErrOrStderr(), tap.Grace) })()
	err = tap.Serve(cmd.Context(), listener)
	err = errors.Join(err, recorder.Close())
	printRecorded(cmd.ErrOrStderr(), recorder.Counts())
	return failed(err)
}

func (f *recordFlags) tap(set *pflag.FlagSet) (tap proxy.Tap, err error) {
	switch {
	case f.upstream == "" || f.output == "":
		return tap, errors.New("give --upstream URL and -o FILE")
	case f.output == "-":
		return tap, errors.New("-o needs a file: standard output is for the recorder's URL")
	case slices.Contains([]string{".gz", ".zst"}, strings.ToLower(filepath.Ext(f.output))):
		return tap, errors.New("-o: a recording is written uncompressed, so that a kill loses no row; compress it afterwards")
	}
	tap.Upstream, err = transport.ParseEndpoint(f.upstream)
	if err != nil {
		return tap, fmt.Errorf("--upstream: %w", err)
	}
	tap.Serving, err = f.serving.parse(set)
	return tap, err
}

// listensAt reports whether a request to the upstream would plainly come back to the listener.
func listensAt(listener *serve.Listener, upstream transport.Endpoint) bool {
	port := ":" + strconv.Itoa(listener.Port())
	own, err := url.Parse(listener.URL())
	return err == nil && (upstream.Host == own.Host || (upstream.Host == "localhost"+port && own.Host == "127.0.0.1"+port))
}

func (f *recordFlags) openRecorder(stderr io.Writer, notify func(string)) (*record.Recorder, error) {
	if f.keyFile == "" {
		folder, err := os.UserConfigDir()
		if err != nil {
			return nil, fmt.Errorf("there is no place for the key (%w); give --key-file", err)
		}
		f.keyFile = filepath.Join(folder, "turnload", "record.key")
	}
	key, created, err := record.LoadKey(f.keyFile)
	if err != nil {
		return nil, fmt.Errorf("--key-file: %w", err)
	}
	if created {
		fmt.Fprintf(stderr, "Made a key in %s. Keep it for a restart, and do not share it with the recording.\n", f.keyFile)
	}
	recorder, err := record.Open(f.output, key, notify)
	if errors.Is(err, record.ErrOtherKey) {
		return nil, fmt.Errorf("-o: %w; give that key with --key-file, or choose a new file", err)
	}
	if err != nil {
		return nil, fmt.Errorf("-o: %w", err)
	}
	return recorder, nil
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
