package run

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
)

// largeLog is the size in bytes above which a child's log is compressed.
const largeLog = 1 << 20

// A claimedFolder is the folder of a run that may yet be refused.
type claimedFolder struct {
	dir     string
	records *os.File
	isNew   bool
	// childLogs are the patterns of the files that a child process will write.
	childLogs []string
}

func claim(spec *Spec) (f *claimedFolder, err error) {
	f = &claimedFolder{dir: spec.Out, isNew: !files.Exists(spec.Out)}
	if spec.BuiltIn() {
		f.childLogs = []string{"engine_*.jsonl*", "kv_*.jsonl*"}
	}
	if len(spec.Endpoints) == 0 {
		f.childLogs = append(f.childLogs, folder.BreakdownFile+"*")
	}
	if f.dir == "" {
		label := string(spec.Command)
		if spec.Shard != nil {
			label += fmt.Sprintf("-shard%d", spec.Shard.Index)
		}
		if f.dir, err = folder.Fresh(label); err != nil {
			return nil, err
		}
	}
	// A child that was killed with its run, before any load, has left empty logs.
	logs := f.find(f.childLogs)
	wasClaimed := files.Exists(filepath.Join(f.dir, folder.RecordsFile))
	for _, name := range logs {
		if info, err := os.Lstat(filepath.Join(f.dir, name)); err != nil || info.Size() > 0 || !wasClaimed {
			return nil, fmt.Errorf("%s %w: it has a %s", f.dir, folder.ErrTaken, name)
		}
	}
	f.records, err = folder.Claim(f.dir)
	if err != nil {
		return nil, err
	}
	f.remove(logs)
	return f, nil
}

func (f *claimedFolder) remove(names []string) {
	for _, name := range names {
		_ = os.Remove(filepath.Join(f.dir, name)) // what stays is in no one's way but the next run's, which says so
	}
}

// abandon removes what a run that sent nothing has left, so that the folder can be used again.
func (f *claimedFolder) abandon() {
	defer f.records.Close()
	own := []string{folder.RecordsFile, folder.SamplesFile, folder.PrimingFile, folder.ScrapesFile, folder.ManifestFile}
	f.remove(f.find(append(own, f.childLogs...)))
	if f.isNew {
		_ = os.Remove(f.dir)
	}
}

// compressLogs replaces the large logs of a child that has stopped by zstd files.
// They are plain while the run lasts, so that they can be followed. One that
// cannot be compressed, as on a full disk, stays as it is and reads as well.
func (f *claimedFolder) compressLogs() {
	for _, name := range f.find(f.childLogs) {
		path := filepath.Join(f.dir, name)
		if info, err := os.Stat(path); err == nil && info.Size() > largeLog && filepath.Ext(name) == ".jsonl" {
			_ = compress(path)
		}
	}
}

func compress(path string) error {
	plain, err := os.Open(path)
	if err != nil {
		return err
	}
	defer plain.Close()
	if err := files.Create(context.Background(), path+".zst", func(w io.Writer) error {
		_, err := io.Copy(w, plain)
		return err
	}); err != nil {
		return err
	}
	return os.Remove(path)
}

// find returns the names in the folder that match any of some patterns.
func (f *claimedFolder) find(patterns []string) (names []string) {
	for _, pattern := range patterns {
		matches, _ := fs.Glob(os.DirFS(f.dir), pattern) // a folder that cannot be read fails the claim
		names = append(names, matches...)
	}
	return names
}
