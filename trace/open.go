package trace

import (
	"context"
	"io"
	"time"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/workload"
)

// Options say how to read a trace. The zero value suits every public one.
type Options struct {
	// BlockSize is the tokens that one hash id covers. At 0 it is what the
	// file states, or else the power of two that fits the hash counts; for a
	// recording or a log it is 64.
	BlockSize int
	// TimeUnit is the unit of timestamps and of the waits and durations that
	// go with them. At 0 it is the format's own, or that in which they are Unix times.
	TimeUnit time.Duration
	// SkipBadRows skips rows that cannot be read, and counts them in Notes.
	SkipBadRows bool
	// Link recovers conversations from the shared prefixes of a trace that
	// has hash ids but no sessions.
	Link bool
	// Map reads any CSV or JSON Lines file as native rows. It is a list such as
	// "timestamp=ts,input_length=usage.in,output_length=256", which gives native
	// keys a column, a dotted path or a number.
	Map string

	// SystemFirst and OldReasoning describe the chat template behind a recording,
	// or a log that holds messages. With SystemFirst it puts the system prompt
	// before the tools.
	SystemFirst bool
	// OldReasoning is "keep" or "drop": what the template does with reasoning
	// before the last user message. If it is empty, the recorded usage tells.
	OldReasoning string
	// InlineSystem is "keep" or "merge": whether the server leaves a system message in
	// mid-conversation in place, or moves it to the system prompt. If it is empty, the cached tokens tell.
	InlineSystem string
}

func (o Options) internal() formats.Options {
	options := formats.Options{
		BlockSize: o.BlockSize, TimeUnit: formats.TimeUnit(o.TimeUnit), SkipBadRows: o.SkipBadRows, Link: o.Link,
		Settings: traffic.Settings{SystemFirst: o.SystemFirst, OldReasoning: o.OldReasoning, InlineSystem: o.InlineSystem},
		Names: rows.OptionNames{
			BlockSize: "Options.BlockSize", TimeUnit: "Options.TimeUnit", Link: "Options.Link", Map: "Options.Map",
			SystemFirst: "Options.SystemFirst", OldReasoning: "Options.OldReasoning", InlineSystem: "Options.InlineSystem",
		},
	}
	if o.Map != "" {
		options.Map = []string{o.Map}
	}
	return options
}

// Open loads a trace from a file, from the files of a folder, or from standard
// input if path is "-". Format and compression are told from the content.
// Recordings and logs are found in subfolders too.
func Open(path string, options Options) (*Trace, error) {
	return OpenContext(context.Background(), path, options)
}

// OpenContext is like Open, but gives up as soon as ctx ends.
func OpenContext(ctx context.Context, path string, options Options) (*Trace, error) {
	return public(formats.Open(ctx, path, options.internal()))
}

// Read loads a trace from r, which may be compressed. Errors and reports call
// it name. Read gives up as soon as ctx ends, even while a call to r is blocked.
func Read(ctx context.Context, name string, r io.Reader, options Options) (*Trace, error) {
	return public(formats.Read(ctx, name, r, options.internal()))
}

func public(w *workload.Trace, err error) (*Trace, error) {
	if err != nil {
		return nil, err
	}
	return workload.Hide[Trace](w), nil
}

// Notes returns what the reader skipped or had to assume, a sentence each.
func (t *Trace) Notes() []string { return append([]string(nil), t.model().Notes...) }
