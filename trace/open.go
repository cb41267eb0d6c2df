package trace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/turnload/turnload/internal/load/workload"
)

// Options say how to read a trace. The zero value suits every public one.
type Options struct {
	// BlockSize is the tokens that one hash id covers. At 0 it is what the
	// file states, or else the power of two that fits the hash counts.
	BlockSize int
	// TimeUnit is the unit of timestamps and of the waits and durations that
	// go with them. At 0 it is the format's own.
	TimeUnit time.Duration
	// SkipBadRows passes over rows that cannot be read, and counts them in Notes.
	SkipBadRows bool
	// Link recovers conversations from the shared prefixes of a trace that
	// has hash ids but no sessions.
	Link bool
}

// Open loads a trace from a file, from the files of a folder, or from standard
// input if path is "-". Format and compression are told from the content.
func Open(path string, options Options) (*Trace, error) {
	return OpenContext(context.Background(), path, options)
}

// OpenContext is like Open, but gives up as soon as ctx ends.
func OpenContext(ctx context.Context, path string, options Options) (*Trace, error) {
	w, err := newLoader(options).load(ctx, path)
	if err != nil {
		return nil, err
	}
	return workload.Hide[Trace](w), nil
}

// Notes returns what the reader passed over or had to assume, a sentence each.
func (t *Trace) Notes() []string { return append([]string(nil), workload.Reveal(t).Notes...) }

// load reads and builds a trace. A read from a pipe cannot be interrupted, so
// the work goes on a goroutine that stops at its next row once ctx has ended.
func (l *loader) load(ctx context.Context, path string) (*workload.Trace, error) {
	if l.BlockSize < 0 || l.BlockSize > workload.MaxTokens || l.TimeUnit < 0 {
		return nil, fmt.Errorf("the block size must be from 0 to %d, and the time unit not negative", workload.MaxTokens)
	}
	l.trace.Name = path
	done := make(chan error, 1)
	go func() { done <- l.readPath(ctx, path) }()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-done:
		return l.trace, err
	}
}

func (l *loader) readPath(ctx context.Context, path string) error {
	files, err := l.listFiles(path)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := l.readFile(ctx, file); err != nil {
			return err
		}
	}
	return l.finish()
}

var traceFileName = regexp.MustCompile(`(?i)^[^.].*\.(jsonl?|ndjson|csv|tsv|gz|zst)$`)

// listFiles returns the files that a path stands for, in order of name.
func (l *loader) listFiles(path string) ([]string, error) {
	if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
		return []string{path}, nil //nolint:nilerr // opening the file reports it
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		if !entry.IsDir() && traceFileName.MatchString(entry.Name()) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if len(files) == 0 {
		return nil, errors.New(path + ": the folder holds no .json, .jsonl, .csv, .gz or .zst file")
	}
	l.note(len(entries)-len(files), "folder entries passed over, not being named like traces")
	return files, nil
}
