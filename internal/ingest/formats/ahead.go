package formats

import "io"

// An aheadReader has up to aheadChunks of aheadSize bytes ready.
const aheadChunks, aheadSize = 4, 256 << 10

// An aheadReader reads its source on another core.
type aheadReader struct {
	ready   chan []byte // closed after the last
	free    chan []byte
	stopped chan struct{}
	err     error // the source's, once ready is closed

	chunk, unread []byte
}

// readAhead starts to read. The caller must stop it.
func readAhead(source io.Reader) *aheadReader {
	a := &aheadReader{ready: make(chan []byte, aheadChunks), free: make(chan []byte, aheadChunks), stopped: make(chan struct{})}
	for range aheadChunks {
		a.free <- make([]byte, aheadSize)
	}
	go func() {
		defer close(a.ready)
		for a.err == nil {
			select {
			case <-a.stopped:
				return
			case chunk := <-a.free:
				var size, n int
				for ; size < aheadSize && a.err == nil; size += n {
					n, a.err = source.Read(chunk[size:aheadSize])
				}
				a.ready <- chunk[:size]
			}
		}
	}()
	return a
}

func (a *aheadReader) Read(p []byte) (int, error) {
	for len(a.unread) == 0 {
		if a.chunk != nil {
			a.free <- a.chunk
		}
		var more bool
		if a.chunk, more = <-a.ready; !more {
			return 0, a.err
		}
		a.unread = a.chunk
	}
	n := copy(p, a.unread)
	a.unread = a.unread[n:]
	return n, nil
}

// stop returns once the source is no longer in use.
func (a *aheadReader) stop() {
	close(a.stopped)
	for range a.ready {
	}
}
