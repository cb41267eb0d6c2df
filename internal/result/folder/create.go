package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// ErrTaken is in the error for a folder that already holds a run.
var ErrTaken = errors.New("already holds a run; choose another --out")

// Fresh makes a new folder under "runs", named by the time and a label.
func Fresh(label string) (string, error) {
	if err := os.MkdirAll("runs", 0o777); err != nil {
		return "", err
	}
	base := filepath.Join("runs", time.Now().Format("20060102-150405")+"-"+label)
	for dir, n := base, 2; ; dir, n = base+"-"+strconv.Itoa(n), n+1 {
		if err := os.Mkdir(dir, 0o777); !errors.Is(err, fs.ErrExist) {
			return dir, err
		}
	}
}

// CheckFree reports a folder that already holds a run, or any file that a run
// would overwrite. A proxy of the user's may keep its BreakdownFile there. An
// empty file of records is all that a run has before it begins; Claim tells
// whether that run is still alive.
func CheckFree(dir string) error {
	for _, name := range []string{ManifestFile, RecordsFile, SamplesFile, PrimingFile, ScrapesFile, EventsFile, PoliciesFile, SummaryFile, AnalysisFile, ReportFile} {
		info, err := os.Lstat(filepath.Join(dir, name))
		if err == nil && (name != RecordsFile || info.Size() > 0 || !info.Mode().IsRegular()) {
			return fmt.Errorf("%s %w: it has a %s", dir, ErrTaken, name)
		}
	}
	return nil
}

// Claim makes a folder if need be, and opens its file of records, which is locked
// until it is closed. Of several processes that claim one folder, one succeeds.
// The claim of one that died before it began its run is taken over.
func Claim(dir string) (*os.File, error) {
	if err := errors.Join(CheckFree(dir), os.MkdirAll(dir, 0o777)); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, RecordsFile)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o666)
	existed := errors.Is(err, fs.ErrExist)
	if existed {
		file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	}
	if err != nil {
		return nil, err
	}
	// On a file system without locks, only the process that made the file may go on.
	lockErr := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(lockErr, syscall.EWOULDBLOCK) || (existed && (lockErr != nil || !isAt(file, path) || CheckFree(dir) != nil)) {
		file.Close()
		return nil, fmt.Errorf("%s %w", dir, ErrTaken)
	}
	return file, nil
}

// isAt reports whether an open file still has a name, which its last holder may have removed.
func isAt(file *os.File, path string) bool {
	opened, openedErr := file.Stat()
	named, namedErr := os.Lstat(path)
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}
