package formats

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
)

var traceFileName = regexp.MustCompile(`(?i)^[^.].*\.(jsonl?|ndjson|csv|tsv|gz|zst)$`)

// listFiles returns the files that a path stands for, in order of name.
func (in *input) listFiles(path string) ([]string, error) {
	if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
		return []string{path}, nil //nolint:nilerr // opening the file reports it
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		if !entry.IsDir() && traceFileName.MatchString(entry.Name()) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if len(files) == 0 {
		return nil, errors.New(path + ": the folder holds no .json, .jsonl, .csv, .gz or .zst file")
	}
	in.NoteCount(len(entries)-len(files), "folder entries passed over, not being named like traces")
	return files, nil
}
