package formats

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

var (
	traceFileName = regexp.MustCompile(`(?i)^[^.].*\.(jsonl?|ndjson|csv|tsv|gz|zst)$`)
	// A log that has been rotated ends in a number or a date.
	logFileName = regexp.MustCompile(`(?i)^[^.].*\.((jsonl?|ndjson|csv|tsv|gz|zst|log)([.-][0-9-]+)?|db)$`)
)

// readFolder reads the files in a folder as one trace. Agents keep their logs in
// subfolders and among other files, so for those it reads what is a log, at any depth.
func (in *input) readFolder(ctx context.Context, folder string) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	var paths []string
	for _, entry := range entries {
		if !entry.IsDir() && traceFileName.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	if in.mapped == nil && !in.startsWithTrace(paths) {
		if err := in.readLogs(ctx, folder); err != nil || in.logs != nil {
			return err
		}
	}
	if len(paths) == 0 {
		return errors.New(folder + ": the folder holds no .json, .jsonl, .csv, .gz or .zst file, and its subfolders no log")
	}
	in.NoteCount(len(entries)-len(paths), "skipped folder entries that are not named like traces")
	copies := findCopies(ctx, paths)
	in.noteCopies(paths, copies)
	for _, path := range paths {
		if copies[path] != "" {
			continue
		}
		if err := in.readFile(ctx, path, in.digest, in.decode); err != nil {
			return err
		}
	}
	return nil
}

// startsWithTrace reports whether the first file in a known format is a trace, and not a log.
func (in *input) startsWithTrace(paths []string) bool {
	for _, path := range paths {
		if f := in.sniff(path); f != nil {
			return !f.isLog
		}
	}
	return false
}

// sniff returns the format of one of a file's first records, or nil.
func (in *input) sniff(path string) (found *format) {
	file, ok := openForPeek(path)
	if !ok {
		return nil
	}
	defer file.Close()
	tried := 0
	_ = in.scan(&path, file, func(rec *record) bool { // the real read reports any error
		found, tried = in.formatOf(rec), tried+1
		return found == nil && tried < maxLeadingRecords
	})
	return found
}

// openForPeek opens a file for a look before it is read. It fails for a pipe, which
// can be read only once, and leaves any error for the real read to report.
func openForPeek(path string) (file io.ReadCloser, ok bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	file, err := openRecords(path)
	return file, err == nil
}

// maxLeadingRecords is how many records of a file are searched for one that shows its format.
const maxLeadingRecords = 20

// readLogs reads the logs under a folder, each in its own format.
func (in *input) readLogs(ctx context.Context, folder string) error {
	paths, others, err := findLogFiles(ctx, folder)
	if err != nil {
		return err
	}
	copies, isLog := findCopies(ctx, paths), map[string]bool{}
	for _, path := range paths {
		if copies[path] != "" {
			continue
		}
		err := in.readIfLog(ctx, path)
		isLog[path] = in.format != nil
		if err != nil && (isLog[path] || errors.Is(err, fs.ErrPermission) || errors.Is(err, errOpenCodeDatabase) || ctx.Err() != nil) {
			return err
		}
	}
	if in.logs != nil {
		logs := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !isLog[cmp.Or(copies[path], path)] })
		in.NoteCount(others+len(paths)-len(logs), "skipped files that are not logs")
		in.noteCopies(logs, copies)
		in.logs.folder = folder
	}
	return nil
}

// readIfLog reads a file if one of its first records is in a log's format, and else leaves in.format nil.
func (in *input) readIfLog(ctx context.Context, path string) error {
	in.format, in.timestamps = nil, timestampStyle{}
	digest, leading := sha256.New(), 0
	var damaged []string // as when a log is rotated in mid-row
	err := in.readFile(ctx, path, digest, func(rec *record) error {
		if in.format != nil {
			return in.decode(rec)
		}
		if f := in.formatOf(rec); f != nil && f.isLog {
			in.chooseFormat(rec)
			for _, where := range damaged {
				in.logs.skipDamaged(where)
			}
			return in.decode(rec)
		}
		if rec.object == nil {
			damaged = append(damaged, rec.at.String())
		}
		if leading++; leading > maxLeadingRecords {
			return errors.New("not a log")
		}
		return nil
	})
	if in.format != nil {
		in.digest.Write(digest.Sum(nil))
	}
	return err
}

// findLogFiles returns the files under a folder that are named like logs, and counts the others.
func findLogFiles(ctx context.Context, folder string) (paths []string, others int, err error) {
	// The separator makes the walk enter a folder that is a symbolic link.
	err = filepath.WalkDir(folder+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrPermission):
			return err
		case err == nil && entry.IsDir():
		case err == nil && logFileName.MatchString(entry.Name()) && entry.Type()&^fs.ModeSymlink == 0:
			paths = append(paths, path)
		default:
			others++
		}
		return context.Cause(ctx)
	})
	return paths, others, err
}
