package formats

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/units"
)

// findCopies maps each file whose text is another's, or the start of another's, to
// the longest such file. Backups, archives and rotation leave those, under any name.
func findCopies(ctx context.Context, paths []string) map[string]string {
	var texts []fileText
	for _, path := range paths {
		if head := readHead(path); len(head) > 0 && ctx.Err() == nil {
			texts = append(texts, fileText{path, head})
		}
	}
	// In the order of a dictionary, a text comes just before one that starts with it.
	slices.SortFunc(texts, func(a, b fileText) int {
		order, _ := a.compare(ctx, b)
		return cmp.Or(order, cmp.Compare(b.path, a.path))
	})
	copies := map[string]string{}
	for i := len(texts) - 2; i >= 0; i-- {
		if _, isPrefix := texts[i].compare(ctx, texts[i+1]); isPrefix {
			copies[texts[i].path] = cmp.Or(copies[texts[i+1].path], texts[i+1].path)
		}
	}
	return copies
}

// noteCopies tells of the copies among some files.
func (in *input) noteCopies(paths []string, copies map[string]string) {
	paths = slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return copies[path] == "" })
	if len(paths) > 0 {
		in.Notef("skipped files that repeat another, or its start: %s (the first: %s, which %s holds)", units.Count(len(paths)), paths[0], copies[paths[0]])
	}
}

// A fileText is a file with the first bytes of its text, in which most files differ.
type fileText struct {
	path string
	head []byte
}

const copyHeadSize = 1024

// readHead returns nil for a file that cannot be read, or only once.
func readHead(path string) []byte {
	if isDatabase(path) { // its rows have ids, which tell the copies
		return nil
	}
	if file, ok := openForPeek(path); ok {
		defer file.Close()
		if head, ok := readPiece(file, make([]byte, copyHeadSize)); ok {
			return head
		}
	}
	return nil
}

// readPiece fills a buffer, unless the text ends first. An archive that is cut off has what is left of its text.
func readPiece(text io.Reader, buffer []byte) (piece []byte, ok bool) {
	n, err := io.ReadFull(text, buffer)
	return buffer[:n], err == nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, files.ErrCutOff)
}

// compare orders two texts, and reports whether b starts with all of a. It reads them only as far as they agree.
func (a fileText) compare(ctx context.Context, b fileText) (order int, isPrefix bool) {
	if len(a.head) < copyHeadSize || !bytes.Equal(a.head, b.head) {
		return bytes.Compare(a.head, b.head), bytes.HasPrefix(b.head, a.head)
	}
	first, err := files.Open(a.path)
	if err != nil {
		return 0, false
	}
	defer first.Close()
	second, err := files.Open(b.path)
	if err != nil {
		return 0, false
	}
	defer second.Close()
	firstBuffer, secondBuffer := make([]byte, headSize), make([]byte, headSize)
	for ctx.Err() == nil {
		mine, ok := readPiece(first, firstBuffer)
		theirs, theirsOK := readPiece(second, secondBuffer)
		if len(mine) < headSize || !bytes.Equal(mine, theirs) {
			return bytes.Compare(mine, theirs), ok && theirsOK && bytes.HasPrefix(theirs, mine)
		}
	}
	return 0, false
}
