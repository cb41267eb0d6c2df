// Package files opens and creates text files that may be gzip or zstd archives,
// and reads and writes JSON Lines. The path "-" stands for standard input or output.
package files

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrCutOff is the read error of an archive that ends before its data does.
var ErrCutOff = errors.New("the archive is cut off")

const bufferSize = 256 << 10

// Open returns a file's content as UTF-8 text without a byte order mark.
// Compression is told from the content, whatever the file is called.
func Open(path string) (io.ReadCloser, error) {
	file := io.NopCloser(os.Stdin)
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
	}
	text, err := newReader(file)
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// ReadHead returns at most limit bytes of what Open gives, so that a wrong file is refused quickly.
func ReadHead(path string, limit int64) ([]byte, error) {
	file, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, limit))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// NewReader is like Open for content that comes from r. Close leaves r open.
func NewReader(r io.Reader) (io.ReadCloser, error) { return newReader(io.NopCloser(r)) }

func newReader(file io.ReadCloser) (io.ReadCloser, error) {
	content, err := decompress(bufio.NewReaderSize(file, bufferSize))
	if err != nil {
		return nil, err
	}
	return &reader{transform.NewReader(content, unicode.BOMOverride(transform.Nop)), content, file}, nil
}

type reader struct {
	io.Reader
	content, file io.Closer
}

func (r *reader) Close() error {
	r.content.Close() // its error has come from Read already
	return r.file.Close()
}

func decompress(file *bufio.Reader) (io.ReadCloser, error) {
	head, err := file.Peek(zstd.HeaderMaxSize)
	if err != nil && err != io.EOF {
		return nil, err
	}
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		content, err := gzip.NewReader(file)
		return decompressor{content}, explain(err)
	// The second form is a skippable frame, with which pzstd starts its files.
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")), bytes.HasPrefix(head, []byte("\x50\x2a\x4d\x18")):
		content, err := zstd.NewReader(file)
		if err != nil {
			return nil, err
		}
		return decompressor{content.IOReadCloser()}, nil
	}
	return io.NopCloser(file), nil
}

// A decompressor puts a gzip or zstd reader's errors into a user's words.
type decompressor struct{ io.ReadCloser }

func (d decompressor) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	return n, explain(err)
}

func explain(err error) error {
	switch {
	case err == nil || err == io.EOF: //nolint:errorlint // io.Reader returns it bare
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return ErrCutOff
	}
	return fmt.Errorf("the archive is damaged: %w", err)
}

// Same reports whether two paths name one file or folder that exists.
func Same(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// Exists reports whether anything has the name, even a broken link.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// IsFolder reports whether a path leads to a folder.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
