package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/load/recording"
)

// ErrOtherKey reports a recording that was begun under another key.
var ErrOtherKey = errors.New("was recorded under another key, so new rows would share nothing with its own")

// A file is a recording that is open for more rows.
type file struct {
	*os.File
	// size is where the last whole row ends, or -1 in a pipe or a device.
	size int64
}

// openFile opens a recording, which may be new, and keeps other recorders off it.
func openFile(path string, keyID recording.Hash) (*file, error) {
	opened, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	f := &file{File: opened, size: -1}
	info, err := f.Stat()
	if err == nil && info.Mode().IsRegular() {
		f.size = info.Size()
		err = f.resume(keyID)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// resume checks that rows can be added to what the file holds, and ends a line that a crash has torn.
func (f *file) resume(keyID recording.Hash) error {
	// A file system without locks is no reason not to record.
	if errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return fmt.Errorf("another recorder is writing to %s", f.Name())
	}
	if f.size == 0 {
		return nil
	}
	mark := fmt.Appendf(nil, `{"recording":%d,`, recording.Version)
	want := fmt.Appendf(mark, `"key_id":"%016x"`, uint64(keyID))
	head, err := io.ReadAll(io.NewSectionReader(f, 0, int64(len(want))))
	if err != nil {
		return err
	}
	head, _, torn := bytes.Cut(head, []byte("\n"))
	switch {
	case bytes.HasPrefix(want, head) && (len(head) > 0 || !torn):
	case bytes.HasPrefix(head, mark):
		return fmt.Errorf("%s %w", f.Name(), ErrOtherKey)
	default:
		return fmt.Errorf("%s exists, and is not a recording of version %d", f.Name(), recording.Version)
	}
	var last [1]byte
	if _, err := f.ReadAt(last[:], f.size-1); err != nil || last[0] == '\n' {
		return err
	}
	_, err = f.Write([]byte("\n"))
	return err
}

// Write adds a line, whole or not at all.
func (f *file) Write(line []byte) (int, error) {
	n, err := f.File.Write(line)
	switch {
	case f.size < 0:
	case err == nil:
		f.size += int64(n)
	case n > 0:
		return 0, errors.Join(err, f.Truncate(f.size))
	}
	return n, err
}

func (f *file) writeRow(row recording.Row) error {
	return files.NewJSONLinesWriter[recording.Row](f).Write(row)
}

// shrunk reports that rows have been taken out of the file since the last call, as by logrotate's copytruncate.
func (f *file) shrunk() bool {
	info, err := f.Stat()
	if err != nil || f.size < 0 {
		return false
	}
	before := f.size
	f.size = info.Size()
	return f.size < before
}
