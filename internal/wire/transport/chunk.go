package transport

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
)

// A chunkReader decodes a chunked body up to its trailer, and never waits while
// it has bytes to give. fasthttp's reader withholds a chunk until the CRLF after
// it has come, and net/http's until the next chunk is whole once its size has
// come; with some servers, either is one token later.
type chunkReader struct {
	from    *bufio.Reader
	left    int  // bytes of the current chunk
	inChunk bool // the line break that ends a chunk is still to be read
}

func (c *chunkReader) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil && (n == 0 || c.ready()) {
		if c.left == 0 {
			err = c.readLine()
			continue
		}
		var read int
		if read, err = c.from.Read(p[n:min(len(p), n+c.left)]); errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		n, c.left = n+read, c.left-read
	}
	return n, err
}

// ready reports whether the next step can be taken without waiting.
func (c *chunkReader) ready() bool {
	buffered, _ := c.from.Peek(c.from.Buffered())
	return (c.left > 0 && len(buffered) > 0) || bytes.IndexByte(buffered, '\n') >= 0
}

// readLine reads the end of a chunk or the size of the next, and returns io.EOF for the last.
func (c *chunkReader) readLine() error {
	line, err := c.from.ReadSlice('\n')
	if err != nil {
		return io.ErrUnexpectedEOF
	}
	line = bytes.TrimSpace(line)
	if c.inChunk {
		if c.inChunk = false; len(line) > 0 {
			return ErrNotHTTP
		}
		return nil
	}
	digits, _, _ := bytes.Cut(line, []byte(";"))
	size, err := strconv.ParseUint(string(bytes.TrimSpace(digits)), 16, 31)
	if err != nil {
		return ErrNotHTTP
	}
	if size == 0 {
		return io.EOF
	}
	c.left, c.inChunk = int(size), true
	return nil
}
