package run

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
)

// maxReserve is the most disk space that a run sets aside for its own end.
const maxReserve = 16 << 20

// virtualBatch is how many bytes of rows a virtual run gathers for one write.
const virtualBatch = 64 << 10

// A logWriter appends rows to the files of a run folder. In real time each row is
// one write, so a kill loses nothing that was handed over.
//
// It holds some disk space in a file without a name. When the disk fills, half
// of it is let go, so that the requests in flight still get their records. The
// rest is kept for the summary: whoever filled the disk may take what is free.
type logWriter struct {
	mu      sync.Mutex
	files   map[string]*logFile
	reserve *os.File
	halved  bool
	lost    int // records that could not be written
}

type logFile struct {
	*os.File
	size int64
	// Rows wait in pending until they are more than batch bytes.
	batch   int
	pending []byte
}

// newLogWriter opens every file now, while descriptors are still to be had.
func newLogWriter(run *folder.Run, records *os.File, others ...string) (*logWriter, error) {
	w := &logWriter{files: map[string]*logFile{folder.RecordsFile: {File: records}}}
	for _, name := range others {
		file, err := os.OpenFile(run.Path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o666)
		if err != nil {
			return nil, errors.Join(err, w.close())
		}
		w.files[name] = &logFile{File: file}
	}
	if !run.Virtual {
		w.reserve = reserveSpace(run.Dir)
		return w, nil
	}
	for _, file := range w.files { // a virtual run is quick to repeat
		file.batch = virtualBatch
	}
	return w, nil
}

// reserveSpace does its best: a run can do without.
func reserveSpace(dir string) *os.File {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil {
		return nil
	}
	file, err := os.CreateTemp(dir, ".reserve")
	if err != nil {
		return nil
	}
	_ = os.Remove(file.Name())
	zeros := make([]byte, 16<<10)
	for left := min(maxReserve, int(float64(disk.Bavail)*float64(disk.Bsize)/4)); left > 0 && err == nil; left -= len(zeros) {
		_, err = file.Write(zeros)
	}
	return file
}

// appendRow appends a row to one file of the folder.
func appendRow[T any](w *logWriter, name string, row T) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := files.WriteJSONLine(w.files[name], row)
	if err == nil {
		return nil
	}
	w.releaseHalf()
	if files.WriteJSONLine(w.files[name], row) != nil && name == folder.RecordsFile {
		w.lost++
	}
	return fmt.Errorf("the client cannot write its run folder, through no fault of the server (%w)", err)
}

// Write takes a whole line, unless it fails.
func (f *logFile) Write(line []byte) (int, error) {
	before := len(f.pending)
	if f.pending = append(f.pending, line...); len(f.pending) > f.batch {
		if err := f.flush(); err != nil {
			f.pending = f.pending[:before]
			return 0, err
		}
	}
	return len(line), nil
}

// flush leaves no torn line behind if it fails.
func (f *logFile) flush() error {
	if _, err := f.File.Write(f.pending); err != nil {
		_ = f.Truncate(f.size) // if this fails too, readers skip the torn line
		return err
	}
	f.size, f.pending = f.size+int64(len(f.pending)), f.pending[:0]
	return nil
}

func (w *logWriter) releaseHalf() {
	if info, err := w.reserve.Stat(); err == nil && !w.halved {
		w.halved = true
		_ = w.reserve.Truncate(info.Size() / 2) // if it fails, the records that are lost are counted
	}
}

func (w *logWriter) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reserve.Close() // it may be nil
	var errs []error
	for name, file := range w.files {
		if len(file.pending) > 0 {
			errs = append(errs, file.flush())
		}
		if name == folder.RecordsFile {
			w.lost += bytes.Count(file.pending, []byte("\n"))
		}
		errs = append(errs, file.Close())
	}
	if w.lost > 0 {
		errs = append(errs, fmt.Errorf("%d records could not be written, and all others are whole", w.lost))
	}
	return errors.Join(errs...)
}
