package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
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
// would overwrite. A proxy of the user's may keep its BreakdownFile there.
func CheckFree(dir string) error {
	for _, name := range []string{ManifestFile, RecordsFile, SamplesFile, PrimingFile, ScrapesFile, SummaryFile, AnalysisFile, ReportFile} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s %w: it has a %s", dir, ErrTaken, name)
		}
	}
	return nil
}

// Claim makes a folder if need be, and creates its file of records. Of several
// processes that claim one folder, one succeeds.
func Claim(dir string) (*os.File, error) {
	if err := errors.Join(CheckFree(dir), os.MkdirAll(dir, 0o777)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, RecordsFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s %w", dir, ErrTaken)
	}
	return file, err
}
