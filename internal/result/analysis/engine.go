package analysis

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// An engineLog is the files of one engine: a server, or one rank of it.
type engineLog struct {
	server, rank int32
	// The files are in the order of their rows: one that was rotated comes first.
	stepFiles, snapshotFiles []string

	pool   *Gauges
	blocks int // in the pool
	// worker is the one whose requests it ran.
	worker int32
}

// idOf names an engine by the breakdown's server of its index, or else by that index.
func (a *analyzer) idOf(engine *engineLog) WorkerID {
	return WorkerID{cmp.Or(a.serverAt[engine.server], fmt.Sprintf("engine %d", engine.server)), engine.rank}
}

func (a *analyzer) joinEngineLogs(given string) error {
	var err error
	a.engines, err = findEngineLogs(cmp.Or(given, a.Dir))
	switch {
	case given != "" && err != nil:
		return fmt.Errorf("--engine-logs: %w", err)
	case given != "" && len(a.engines) == 0:
		return fmt.Errorf("--engine-logs: %s has no engine_<i>.jsonl or kv_<i>.jsonl, plain or compressed", given)
	case err != nil:
		a.Logs.Steps = &Log{Unreadable: 1, FirstError: err.Error()}
	}
	for i, engine := range a.engines {
		if engine.stepFiles != nil {
			a.Logs.Steps = cmp.Or(a.Logs.Steps, &Log{})
			a.joinSteps(int32(i))
		}
		if engine.snapshotFiles != nil {
			a.Logs.KVSnapshots = cmp.Or(a.Logs.KVSnapshots, &Log{})
			a.readSnapshots(engine)
		}
	}
	if a.Logs.Steps != nil {
		a.Logs.Steps.countUncovered(a.Requests, func(r *Request) bool { return r.engine.index != None })
	}
	return nil
}

func findEngineLogs(dir string) ([]*engineLog, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	pattern := regexp.MustCompile(`^((engine|kv)_(\d{1,6})(?:_rank(\d{1,6}))?(\.old)?)\.jsonl(?:\.zst|\.gz)?$`)
	var engines []*engineLog
	seen := make(map[string]bool)
	for _, entry := range entries {
		// Of engine_0.jsonl and engine_0.jsonl.zst, the second is a copy.
		parts := pattern.FindStringSubmatch(entry.Name())
		if parts == nil || seen[parts[1]] {
			continue
		}
		seen[parts[1]] = true
		kind, server, rank, rotated := parts[2], countIn(parts[3]), countIn(parts[4]), parts[5] != ""

		i := slices.IndexFunc(engines, func(e *engineLog) bool { return e.server == server && e.rank == rank })
		if i < 0 {
			i = len(engines)
			engines = append(engines, &engineLog{server: server, rank: rank, worker: None})
		}
		paths := &engines[i].stepFiles
		if kind == "kv" {
			paths = &engines[i].snapshotFiles
		}
		position := len(*paths)
		if rotated {
			position = 0
		}
		*paths = slices.Insert(*paths, position, filepath.Join(dir, entry.Name()))
	}
	return engines, nil
}
