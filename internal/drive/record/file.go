package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/turnload/turnload/internal/ingest/recording"
)

// errOtherKey reports a recording that was begun under another key.
var errOtherKey = errors.New("was recorded under another key, so new rows would share nothing with its own")

// headSize covers a row's version, key and id.
const headSize = 80

// A file is a recording that is open for more rows, which other recorders may add too.
type file struct {
	*os.File
	keyID recording.Hash
	// regular is false for a pipe or a device, of which nothing can be checked.
	regular bool
	// lastHead is the start of the last row that was written, at the offset lastAt.
	lastHead []byte
	lastAt   int64
}

// openFile opens a recording, which may be new.
func openFile(path string, keyID recording.Hash) (*file, error) {
	opened, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	f := &file{File: opened, keyID: keyID}
	info, err := f.Stat()
	if err == nil && info.Mode().IsRegular() {
		f.regular = true
		err = f.checkHead()
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	if info.Size() == 0 { // as touch or logrotate leaves it
		restrictToOwner(opened)
	}
	return f, nil
}

// restrictToOwner makes a world-accessible file private. One that only a group may
// use is left alone, since somebody chose that.
func restrictToOwner(f *os.File) {
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && info.Mode()&0o007 != 0 {
		_ = f.Chmod(info.Mode() & 0o700) // only its owner can, and not on every file system
	}
}

// rowStart returns what every row under a key starts with.
func rowStart(keyID recording.Hash) []byte {
	return fmt.Appendf(nil, `{"recording":%d,"key_id":"%016x"`, recording.Version, uint64(keyID))
}

// checkHead reports why rows cannot be added to what the file holds.
func (f *file) checkHead() error {
	want := rowStart(f.keyID)
	head, err := io.ReadAll(io.NewSectionReader(f, 0, int64(len(want))))
	if err != nil {
		return err
	}
	head, _, torn := bytes.Cut(head, []byte("\n"))
	switch {
	case bytes.HasPrefix(want, head) && (len(head) > 0 || !torn):
		return nil
	case bytes.HasPrefix(head, want[:bytes.IndexByte(want, ',')+1]):
		return fmt.Errorf("%s %w", f.Name(), errOtherKey)
	}
	return fmt.Errorf("%s exists, and is not a recording of version %d", f.Name(), recording.Version)
}

// A fileState says what another program, such as logrotate, has done to an open file.
type fileState int

const (
	inPlace fileState = iota
	renamed
	removed     // or replaced by another file
	overwritten // or emptied
)

func (f *file) state() fileState {
	if !f.regular {
		return inPlace
	}
	if !f.hasLastRow() || f.checkHead() != nil {
		return overwritten
	}
	named, nameErr := os.Stat(f.Name())
	info, err := f.Stat()
	switch {
	case err != nil || info.Sys().(*syscall.Stat_t).Nlink == 0:
		return removed
	case errors.Is(nameErr, fs.ErrNotExist), nameErr == nil && !os.SameFile(info, named):
		return renamed
	}
	return inPlace
}

// hasLastRow is false once the file has been emptied. Its size does not tell, since it may have been filled again.
func (f *file) hasLastRow() bool {
	head := make([]byte, len(f.lastHead))
	_, err := f.ReadAt(head, f.lastAt)
	return err == nil && bytes.Equal(head, f.lastHead)
}

// lock keeps other recorders from writing until unlock is called.
func (f *file) lock() (unlock func()) {
	set := func(kind int16) {
		// A file system without locks is no reason not to record.
		_ = syscall.FcntlFlock(f.Fd(), syscall.F_SETLKW, &syscall.Flock_t{Type: kind})
	}
	set(syscall.F_WRLCK)
	return func() { set(syscall.F_UNLCK) }
}

// Write adds a line, whole or not at all. It first ends one that a crash has torn.
func (f *file) Write(line []byte) (int, error) {
	if !f.regular {
		return f.File.Write(line)
	}
	defer f.lock()()
	end, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	text := line
	var last [1]byte
	if n, _ := f.ReadAt(last[:], max(0, end-1)); n > 0 && last[0] != '\n' {
		text = append([]byte("\n"), line...)
	}
	if n, err := f.File.Write(text); err != nil && n > 0 {
		return 0, errors.Join(err, f.Truncate(end))
	} else if err != nil {
		return 0, err
	}
	if f.hasLastRow() { // else state must still see that the file was emptied before this line
		f.lastAt, f.lastHead = end+int64(len(text)-len(line)), append(f.lastHead[:0], line[:min(len(line), headSize)]...)
	}
	return len(line), nil
}

// addAllOf adds the content of another file.
func (f *file) addAllOf(other *file) error {
	defer f.lock()()
	_, err := io.Copy(f.File, io.NewSectionReader(other, 0, 1<<62))
	return err
}
