package run

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/units"
)

// maxReserve is the most disk space that a run sets aside for its own end.
const maxReserve = 16 << 20

// virtualBatch is how many bytes of rows a virtual run gathers for one write.
const virtualBatch = 256 << 10

// A logWriter appends rows to the files of a run folder. In real time each row is
// one write, so a kill loses nothing that was handed over.
//
// It holds some disk space in a file without a name. When the disk fills, half
// of it is let go, so that the requests in flight still get their records. The
// rest is kept for the summary: whoever filled the disk may take what is free.
type logWriter struct {
	mu    sync.Mutex
	files map[string]*logFile
	// All files are written once one has more than batch bytes pending, so a kill ends them at the same moment.
	batch   int
	reserve *os.File
	halved  bool
	lost    int // records that could not be written
}

type logFile struct {
	*os.File
	size    int64
	pending bytes.Buffer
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
	if run.Virtual { // which is quicker to repeat
		w.batch = virtualBatch
	} else {
		w.reserve = reserveSpace(run.Dir)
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
	pending := &w.files[name].pending
	if err := files.WriteJSONLine(pending, row); err != nil || pending.Len() <= w.batch {
		return err
	}
	return w.flush()
}

func (w *logWriter) flush() error {
	var first error
	for name, file := range w.files {
		if err := file.write(); err != nil {
			first = cmp.Or(first, fmt.Errorf("the client cannot write its run folder, through no fault of the server (%w)", err))
			if w.releaseHalf(); file.write() != nil && name == folder.RecordsFile {
				w.lost += bytes.Count(file.pending.Bytes(), []byte("\n"))
			}
		}
		file.pending.Reset()
	}
	return first
}

// write leaves no torn line behind if it fails.
func (f *logFile) write() error {
	if f.pending.Len() == 0 {
		return nil
	}
	if _, err := f.Write(f.pending.Bytes()); err != nil {
		_ = f.Truncate(f.size) // if this fails too, readers skip the torn line
		return err
	}
	f.size += int64(f.pending.Len())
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
	errs := []error{w.flush()}
	w.reserve.Close() // it may be nil
	for _, file := range w.files {
		errs = append(errs, file.Close())
	}
	if w.lost > 0 {
		errs = append(errs, fmt.Errorf("%s records could not be written, and all others are whole", units.Count(w.lost)))
	}
	return errors.Join(errs...)
}
