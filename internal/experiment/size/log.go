package size

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
)

// A trialLog keeps each trial as it ends. The search is deterministic, so another with the same log comes to the same point at once.
type trialLog struct {
	mu    sync.Mutex
	file  *os.File
	known map[string]loggedTrial
	// used counts the trials that were asked for, and reused those of them that the file had.
	used, reused int
}

type loggedTrial struct {
	FormatVersion int    `json:"format_version"`
	Key           string `json:"key"`
	// These are for people who read the file.
	Name    string `json:"name"`
	Workers int    `json:"workers"`
	Seed    int64  `json:"seed"`
	trial

	isUsed bool
}

func openLog(path string) (*trialLog, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	l := &trialLog{file: file, known: make(map[string]loggedTrial)}
	if errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		err = fmt.Errorf("%w: another search is writing %s; wait for it, or choose another --out", run.ErrRefused, path)
	} else {
		err = l.read()
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return l, nil
}

// read passes over a line that is damaged, as by a kill. Its trial is made again.
func (l *trialLog) read() error {
	for row, err := range files.ReadJSONLines[loggedTrial](l.file, nil) {
		if _, damaged := errors.AsType[*files.LineError](err); err != nil && !damaged {
			return fmt.Errorf("%s: %w", l.file.Name(), err)
		} else if err == nil && row.isSound() {
			l.known[row.Key] = row
		}
	}
	if info, err := l.file.Stat(); err != nil || info.Size() == 0 {
		return err
	}
	_, err := l.file.WriteString("\n") // in case the last line lacks one
	return err
}

func (t *loggedTrial) isSound() bool {
	within := func(t tally) bool { return 0 <= t.Missed && t.Missed <= t.All }
	return t.FormatVersion == folder.FormatVersion && t.Limit != "" && t.Pace >= 0 && within(t.Requests) && within(t.Tasks)
}

// keyOf covers all that decides a run's outcome: the trace's digest and the worker's figures, and not only their files' names.
func keyOf(spec *run.Spec) (string, error) {
	public := spec.Public()
	public.Given, public.Simulator = nil, nil // these follow the order of the flags
	text, err := json.Marshal(public)
	digest := sha256.Sum256(append(text, spec.Version...))
	return hex.EncodeToString(digest[:16]), err
}

func (l *trialLog) find(key string) (trial, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	row, found := l.known[key]
	if found && !row.isUsed {
		l.used, l.reused, row.isUsed = l.used+1, l.reused+1, true
		l.known[key] = row
	}
	return row.trial, found
}

func (l *trialLog) add(row loggedTrial) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	row.FormatVersion, row.isUsed = folder.FormatVersion, true
	l.known[row.Key] = row
	l.used++
	return files.WriteJSONLine(l.file, row)
}

func (l *trialLog) counts() (used, reused int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.used, l.reused
}
