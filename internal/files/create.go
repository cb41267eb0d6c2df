package files

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// ErrWrite is in every error that Create returns.
var ErrWrite = errors.New("cannot write")

// Create makes a file of what write writes, compressed if path ends in .gz or
// .zst. The file appears whole or not at all: if write fails or ctx ends,
// whatever was at path stays. A pipe or device is written to directly.
func Create(ctx context.Context, path string, write func(io.Writer) error) error {
	err := create(path, func(file io.Writer) error {
		return compress(contextWriter{ctx, file}, filepath.Ext(path), write)
	})
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err // without the name of the temporary file
	}
	if err != nil {
		return fmt.Errorf("%w %s: %w", ErrWrite, path, err)
	}
	return nil
}

func create(path string, write func(io.Writer) error) error {
	if path == "-" {
		return write(os.Stdout)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		device, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(device), device.Close())
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)),
		renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // the write's own error says more
	if err := write(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func compress(file io.Writer, extension string, write func(io.Writer) error) error {
	var compressor io.WriteCloser
	switch strings.ToLower(extension) {
	case ".gz":
		compressor = gzip.NewWriter(file)
	case ".zst":
		var err error
		if compressor, err = zstd.NewWriter(file); err != nil {
			return err
		}
	default:
		return buffer(file, write)
	}
	if err := buffer(compressor, write); err != nil {
		compressor.Close()
		return err
	}
	return compressor.Close()
}

func buffer(w io.Writer, write func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(w, bufferSize)
	if err := write(buffered); err != nil {
		return err
	}
	return buffered.Flush()
}

type contextWriter struct {
	ctx  context.Context
	file io.Writer
}

func (w contextWriter) Write(p []byte) (int, error) {
	if err := context.Cause(w.ctx); err != nil {
		return 0, err
	}
	return w.file.Write(p)
}
